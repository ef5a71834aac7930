// The files of the nginx through which a node reaches its cluster's API.
// Every value in them is an address, a number or a name that has been checked, so nothing needs quoting.
import { formatAddress } from "../../../../libs/base/address.js";
import { NODE_BALANCER } from "../../../../libs/model/kubernetes/endpoint.js";
import { OWN_FILE_HEADER } from "../../shared/managed-files.js";
import type { ApiBalancing } from "./api-proxy.js";
import { NO_UPSTREAM, streamConfig } from "./configs.js";

export const API_PROXY_FOLDER = "/etc/oakum-agent/api-balancer";
export const API_NGINX = {
  unit: "oakum-api-balancer.service",
  config: `${API_PROXY_FOLDER}/nginx.conf`,
  pid: "/run/oakum-api-balancer.pid",
} as const;

/** A kubelet never closes its connection, so each reload would leave a worker behind for ever without a limit. */
const DRAIN_SECONDS = 600;

/** Every member is listed, so that nginx finds a working one by itself when no agent runs, as after a boot. */
export function apiProxyConfig({ members, preferred, port }: ApiBalancing, streamModule: string): string {
  const upstreams = members.map((host) => {
    const role = preferred.includes(host) ? "" : " backup";
    return `server ${formatAddress({ host, port })} max_fails=0${role};`;
  });
  const servers = `  upstream api { ${upstreams.join(" ") || NO_UPSTREAM} }
  server { listen ${formatAddress(NODE_BALANCER)}; proxy_pass api; }\n`;
  return streamConfig({ pid: API_NGINX.pid, workers: 1, drainSeconds: DRAIN_SECONDS, streamModule }, servers);
}

export const apiProxyUnit = (program: string): string => `${OWN_FILE_HEADER}[Unit]
Description=This node's balancer for the Kubernetes API
After=network.target
Before=kubelet.service
StartLimitIntervalSec=0

[Service]
Type=forking
PIDFile=${API_NGINX.pid}
ExecStart=${program} -c ${API_NGINX.config}
ExecReload=kill -HUP $MAINPID
OOMScoreAdjust=-999
Restart=always
RestartSec=1

[Install]
WantedBy=multi-user.target
`;
