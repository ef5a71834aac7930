// Changes to each host of a lab, as folders that lie over its Debian root.
import { AGENT_PATHS } from "../../libs/agent-package/layout.js";
import { digestOf } from "../../libs/base/digest.js";
import { cached } from "../support/tool-cache.js";
import { writeTree } from "./packages.js";

/** The second interface is on this /24, with the last number of the host's first address. */
export const SECOND_PREFIX = "198.18.0";

const SCRIPT = "/usr/local/sbin/second-interface";

const ADD_INTERFACE = `#!/bin/sh -e
last=$(ip -brief -4 address show host0 | sed -E 's,.*[.]([0-9]+)/.*,\\1,')
# Both interfaces are on one wire, and each must answer only for its own addresses.
echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
echo 2 >/proc/sys/net/ipv4/conf/all/arp_announce
ip link add host1 link host0 address "$(printf 02:6f:00:00:01:%02x "$last")" up type macvlan mode bridge
`;

const FILES = {
  "/etc/systemd/system/second-interface.service": `[Unit]
After=oakum-network.service
Before=network.target oakum-agent.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=${SCRIPT}
`,
  [SCRIPT]: `${ADD_INTERFACE}# keepalived announces a macvlan's address with its parent's MAC, after which peers' VRRP would miss this interface.
echo 1 >/proc/sys/net/ipv4/conf/host1/drop_gratuitous_arp
ip address add "${SECOND_PREFIX}.$last/24" dev host1
`,
};
const LINKS = { "/etc/systemd/system/multi-user.target.wants/second-interface.service": "../second-interface.service" };

/**
 * Resolves to a layer that adds a second interface. Running hosts may use the folder, so changed files get a new one.
 */
export function secondInterfaceLayer() {
  return cached(`second-interface-${digestOf(FILES).slice(0, 12)}`, (draft) => writeTree(draft, FILES, LINKS));
}

/** Hosts with an even last number are in the first subnet, and the others in the second. */
export const SUBNET_PREFIXES = ["198.18.0", "198.18.1"];
/** The last number of the router's address in each subnet. */
export const ROUTER_NUMBER = 254;

const TWO_SUBNETS = {
  ...FILES,
  [SCRIPT]: `${ADD_INTERFACE}side=$((last % 2))
ip address add "198.18.$side.$last/24" dev host1
ip route add "198.18.$((1 - side)).0/24" via "198.18.$side.${ROUTER_NUMBER}"
`,
};

/** Resolves to a layer that puts each host's second interface in one of two subnets. `startRouter` joins the two. */
export function twoSubnetsLayer() {
  return cached(`two-subnets-${digestOf(TWO_SUBNETS).slice(0, 12)}`, (draft) => writeTree(draft, TWO_SUBNETS, LINKS));
}

const WITHOUT_MIRROR = {
  "/etc/systemd/system/oakum-agent.service.d/without-mirror.conf": `[Service]
ExecStartPre=sed -i -E 's/,"hubMirror":"[^"]*"//' ${AGENT_PATHS.settings}
`,
};

/** Resolves to a layer whose hosts fetch Kubernetes' packages and images directly, as hosts with a route out do. */
export function withoutMirrorLayer() {
  const name = `without-mirror-${digestOf(WITHOUT_MIRROR).slice(0, 12)}`;
  return cached(name, (draft) => writeTree(draft, WITHOUT_MIRROR, {}));
}
