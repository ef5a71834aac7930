// The files of the keepalived that holds the address of a cluster's Kubernetes API.
// Every value in them is an address, a number or a name that has been checked, so nothing needs quoting.
import type { ApiAddress } from "../../../../libs/api/index.js";
import { formatAddress } from "../../../../libs/base/address.js";
import { OWN_FILE_HEADER } from "../../shared/managed-files.js";
import { KEEPALIVED_SETTINGS, vrrpInstance } from "./configs.js";

export const API_FOLDER = "/etc/oakum-agent/api-address";
/** Under SELinux, only a script in this folder may reach the API's port for keepalived. */
export const CHECK_PATH = "/usr/libexec/keepalived/oakum-api-check";
export const API_VRRP = {
  unit: "oakum-api-address.service",
  config: `${API_FOLDER}/keepalived.conf`,
  pid: "/run/oakum-api-address.pid",
} as const;

/** Any certificate of the cluster may read /readyz, even where anonymous requests are refused. */
const CLIENT = "/etc/kubernetes/pki/apiserver-kubelet-client";

/**
 * Builds keepalived's health check. Only the script's text varies, and keepalived's configuration always names it,
 * because a reload that adds a check can drop the address.
 */
export function checkScript({ address, alone, ownAddress, peers, heirs, port }: ApiAddress, curl: string): string {
  const head = `#!/bin/sh\n${OWN_FILE_HEADER}`;
  if (alone) return `${head}# No other host could take the address over.\nexit 0\n`;
  const checkReady = (host: string, seconds: number): string =>
    `is_ready '${formatAddress({ host, port })}' ${seconds}`;
  const giveWayTo = (hosts: readonly string[], seconds: number): string =>
    hosts.map((host) => `${checkReady(host, seconds)} && exit 1\n`).join("");
  return `${head}is_ready() {
  ${curl} --disable --silent --fail --globoff --noproxy '*' --max-time "$2" --output /dev/null \\
    --insecure --cert ${CLIENT}.crt --key ${CLIENT}.key "https://$1/readyz"
}
${giveWayTo(heirs, 1)}${checkReady(ownAddress, 3)} && exit 0
# A slow API is better than none, so the holder keeps the address until another is ready.
[ -n "$(ip -oneline address show to ${address})" ] || exit 1
${giveWayTo(peers, 3)}exit 0
`;
}

/** With `nopreempt`, the address moves only from a host that is gone or fails its check. */
export function apiKeepalivedConfig(wanted: ApiAddress, device: string, addressDevice: string): string {
  return `${OWN_FILE_HEADER}global_defs {
${KEEPALIVED_SETTINGS}  script_user root
  enable_script_security
}
vrrp_script api_server {
  script ${CHECK_PATH}
  interval 1
  timeout 30
  fall 2
  rise 1
}
${vrrpInstance(wanted, ["track_script {\n    api_server\n  }"], device, addressDevice)}`;
}

export const apiKeepalivedUnit = (program: string): string => `${OWN_FILE_HEADER}[Unit]
Description=The address of the Kubernetes API
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
ExecStart=${program} --dont-fork --vrrp --use-file ${API_VRRP.config} --pid ${API_VRRP.pid} --vrrp_pid /run/oakum-api-vrrp.pid
ExecReload=kill -HUP $MAINPID
Restart=always
RestartSec=1

[Install]
WantedBy=multi-user.target
`;
