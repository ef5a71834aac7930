// The files of the nginx and the keepalived that serve a host's ingresses.
// Every value in them is an address, a number or a name that has been checked, so nothing needs quoting.
import type { BalancerAssignment } from "../../../../libs/api/index.js";
import { formatAddress } from "../../../../libs/base/address.js";
import { isAddress, numberOf } from "../../../../libs/base/networks.js";
import { groupBy } from "../../../../libs/base/order.js";
import { OWN_FILE_HEADER } from "../../shared/managed-files.js";

/** An ingress, together with those of its members that pass their health check. */
export type Balancing = BalancerAssignment & Readonly<{ healthy: readonly string[] }>;

/** The hosts that agree on which of them holds an address. */
type Election = Pick<BalancerAssignment, "address" | "ownAddress" | "peers">;

export const FOLDER = "/etc/oakum-agent/ingress";
export const NGINX = {
  unit: "oakum-ingress.service",
  config: `${FOLDER}/nginx.conf`,
  pid: "/run/oakum-ingress.pid",
} as const;
export const VRRP = {
  unit: "oakum-ingress-address.service",
  config: `${FOLDER}/keepalived.conf`,
  pid: "/run/oakum-keepalived.pid",
} as const;

/** How long a connection to a member may go on after the member has been removed. */
const DRAIN_SECONDS = 30;

/** Throws unless every address is an IP address. The hub has checked that already, but the agent runs as root. */
export function checkAddresses(addresses: readonly string[]): void {
  const invalid = addresses.find((each) => !isAddress(each));
  if (invalid !== undefined) throw new Error(`${JSON.stringify(invalid)} is not an IP address`);
}

export function checkAssignment({ address, ownAddress, members = [], peers }: Election & { members?: string[] }): void {
  checkAddresses([address, ownAddress, ...members, ...peers]);
}

/** nginx refuses an upstream with no server. */
export const NO_UPSTREAM = "server 127.0.0.1:1 down;";

function nginxServer({ address, port, targetPort, members, healthy }: Balancing, index: number): string {
  // If no member passes, the check itself may be what is wrong, so all members are tried.
  const targets = healthy.length > 0 ? healthy : members;
  const upstreams = targets.map((host) => `server ${formatAddress({ host, port: targetPort })} max_fails=0;`);
  return `  upstream ingress${index} { least_conn; ${upstreams.join(" ") || NO_UPSTREAM} }
  server { listen ${formatAddress({ host: address, port })}; proxy_pass ingress${index}; }\n`;
}

/** How one nginx runs. `drainSeconds` is how long connections may go on after a reload. */
type NginxProcess = Readonly<{ pid: string; workers: "auto" | number; drainSeconds: number; streamModule: string }>;

export function streamConfig({ pid, workers, drainSeconds, streamModule }: NginxProcess, servers: string): string {
  return `${OWN_FILE_HEADER}load_module ${streamModule};
pid ${pid};
error_log syslog:server=unix:/dev/log;
worker_processes ${workers};
worker_rlimit_nofile 16384;
worker_shutdown_timeout ${drainSeconds}s;
events { worker_connections 8000; }
stream {
  proxy_connect_timeout 1s;
  proxy_timeout 1h;
${servers}}
`;
}

export function nginxConfig(ingresses: readonly Balancing[], streamModule: string): string {
  const servers = ingresses.map(nginxServer).join("");
  return streamConfig({ pid: NGINX.pid, workers: "auto", drainSeconds: DRAIN_SECONDS, streamModule }, servers);
}

export const KEEPALIVED_SETTINGS = "  vrrp_version 3\n  vrrp_garp_master_refresh 5\n  vrrp_garp_lower_prio_delay 1\n";

/** Builds the election for one address. Peers are reached through `device`, and `addressDevice` gets the address. */
export function vrrpInstance(
  { address, ownAddress, peers }: Election,
  settings: readonly string[],
  device: string,
  addressDevice = device,
): string {
  // With no peer, keepalived would switch to multicast, and drop the address at the reload that adds the first peer.
  const vrrpGroup = address.includes(":") ? "ff02::12" : "224.0.0.18";
  const listeners = peers.length > 0 ? peers : [vrrpGroup];
  return `vrrp_instance at_${address.replace(/\W/g, "_")} {
  state BACKUP
  nopreempt
  priority 100
${settings.map((line) => `  ${line}\n`).join("")}  interface ${device}
  virtual_router_id ${(numberOf(address) % 255n) + 1n}
  advert_int 0.5
  unicast_src_ip ${ownAddress}
  unicast_peer {
${listeners.map((peer) => `    ${peer}\n`).join("")}  }
  virtual_ipaddress {
    ${address}${addressDevice === device ? "" : ` dev ${addressDevice}`}
  }
}\n`;
}

/**
 * Returns undefined if this host may hold no address. With `nopreempt`, a host that comes back takes none from its
 * holder.
 */
export function keepalivedConfig(
  ingresses: readonly Balancing[],
  deviceFor: (ingress: Balancing) => string,
): string | undefined {
  const active = ingresses.filter((ingress) => ingress.active);
  if (active.length === 0) return undefined;
  // Ingresses that share an address share one election.
  const byAddress = [...groupBy(active, ({ address }) => address).values()];
  const instances = byAddress.flatMap(([ingress]) => (ingress ? vrrpInstance(ingress, [], deviceFor(ingress)) : []));
  return `${OWN_FILE_HEADER}global_defs {\n${KEEPALIVED_SETTINGS}}\n${instances.join("")}`;
}

export const nginxUnit = (program: string): string => `${OWN_FILE_HEADER}[Unit]
Description=Oakum's ingresses
After=network.target
StartLimitIntervalSec=0

[Service]
Type=forking
PIDFile=${NGINX.pid}
ExecStart=${program} -c ${NGINX.config}
ExecReload=${program} -c ${NGINX.config} -s reload
KillSignal=SIGQUIT
KillMode=mixed
TimeoutStopSec=${DRAIN_SECONDS + 5}
Restart=always
RestartSec=1

[Install]
WantedBy=multi-user.target
`;

/** This unit stops whenever nginx does, which hands the addresses to another host, and starts again with nginx. */
export const keepalivedUnit = (program: string): string => `${OWN_FILE_HEADER}[Unit]
Description=The addresses of oakum's ingresses
BindsTo=${NGINX.unit}
After=${NGINX.unit} network-online.target
StartLimitIntervalSec=0

[Service]
ExecStart=${program} --dont-fork --vrrp --use-file ${VRRP.config} --pid ${VRRP.pid} --vrrp_pid /run/oakum-vrrp.pid
ExecReload=kill -HUP $MAINPID
Restart=always
RestartSec=1

[Install]
WantedBy=${NGINX.unit}
`;
