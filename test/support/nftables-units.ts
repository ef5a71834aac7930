// The two shapes of nftables.service, cut down to what decides their place in a boot.
const SERVICE = `[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=nft -f /etc/sysconfig/nftables.conf
`;

/** It keeps the default dependencies, and so starts after sysinit.target. */
export const RED_HAT_NFTABLES_UNIT = `[Unit]
Wants=network-pre.target
Before=network-pre.target

${SERVICE}
[Install]
WantedBy=multi-user.target
`;

export const DEBIAN_NFTABLES_UNIT = `[Unit]
DefaultDependencies=no
Wants=network-pre.target
Before=network-pre.target

${SERVICE}
[Install]
WantedBy=sysinit.target
`;
