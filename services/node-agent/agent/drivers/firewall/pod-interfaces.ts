/**
 * The nft expressions that match the interfaces of well-known pod networks. Each interface leads to the host's own pods
 * or is the end of a tunnel. A tunnel's outer packets must pass the firewall first, so neither kind admits outsiders.
 */
export const POD_INTERFACE_MATCHES: readonly string[] = [
  // Cilium. The bridges of LXC start with the same letters, and may lead to other machines.
  'iifname "lxc*" iifname != "lxcbr*"',
  'iifname "cilium_*"',
  // Calico.
  'iifname "cali*"',
  'iifname { "tunl0", "vxlan.calico", "vxlan-v6.calico", "wireguard.cali", "wg-v6.cali" }',
  // Flannel, and others that use the bridge plugin.
  'iifname "flannel*"',
  'iifname "cni0"',
  // kube-router and Antrea.
  'iifname { "kube-bridge", "antrea-gw0" }',
];
