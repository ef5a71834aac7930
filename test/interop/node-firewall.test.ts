// A node's default firewall in the real nft and kernel. Each case runs in a network namespace of its own, where the
// loopback device takes the name of the interface on which the traffic is meant to arrive.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { InfrastructureSpec } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { run } from "../../libs/base/programs.js";
import { renderRuleset } from "../../services/node-agent/agent/drivers/firewall/ruleset.js";
import { networkProfile } from "../../services/node-agent/hub/assignment/node-network-profile.js";
import { nftInNamespaces } from "../support/nft.js";
import { unless } from "../support/skip.js";

const NODE = "192.0.2.1";
const MEMBER = "192.0.2.2";
const STRANGER = "192.0.2.99";
const ROUTED_POD = "10.244.1.5";
/** An address from Cilium's default pool, which `network.pods` does not list. */
const CILIUM_POD = "10.0.1.5";

const ROUTED = { pods: ["10.244.0.0/16"] };
const OWN = { podNetwork: "own" };

/** MetalLB's gossip, Cilium's health check and tunnel, the kubelet, metrics-server on the host, and node-exporter. */
const INTERNAL_PORTS = ["tcp/7946", "udp/7946", "tcp/4240", "udp/8472", "tcp/10250", "tcp/4443", "tcp/9100"];
const ETCD = "tcp/2379";
const NODE_PORT = "tcp/30080";

const nft = await nftInNamespaces();

function rulesetOf(network) {
  const host = kinds.host.complete({ metadata: { labels: { "oakum/cluster": "k", "oakum/group": "control-plane" } } });
  const infrastructure = InfrastructureSpec.fromPartial({ endpoint: { address: NODE }, network });
  const [{ spec }] = networkProfile({ host, infrastructure, address: NODE, versions: {} }, [], undefined);
  return renderRuleset(spec.firewall, { clusterAddresses: [NODE, MEMBER], selectedAddresses: {} });
}

/**
 * Returns a later chain that counts what the firewall lets through, so that no case has to wait for an answer that
 * never comes.
 */
function counters(ports) {
  const rules = ports.map((each) => `${each.replace("/", " dport ")} counter comment "${each}"`);
  return `table inet witness {\nchain input {\ntype filter hook input priority 100;\n${rules.join("\n")}\n}\n}\n`;
}

/** On a loopback device, a packet has passed the firewall by the time that the call which sent it returns. */
const SEND = `
const [from, to, ...ports] = process.argv.slice(1);
const sent = ports.map((each) => new Promise((resolve) => {
  const [protocol, port] = each.split("/");
  if (protocol === "udp") {
    const socket = require("node:dgram").createSocket("udp4");
    socket.bind(0, from, () => socket.send("x", Number(port), to, resolve));
  } else {
    require("node:net").connect({ localAddress: from, host: to, port: Number(port) }).on("error", () => {});
    setTimeout(resolve, 100);
  }
}));
Promise.all(sent).then(() => process.exit());`;

/**
 * Sends a packet to each port from an address, through a device of this name. Resolves to the ports that it reached.
 */
async function admittedPorts(network, from, device) {
  const ports = [...INTERNAL_PORTS, ETCD, NODE_PORT];
  const script = `
    ip link set lo name ${device}
    ip link set ${device} up
    ip address add ${NODE}/32 dev ${device}
    ip address add ${from}/32 dev ${device}
    "$NFT" --file -
    "$NODE" --eval "$SEND" ${from} ${NODE} ${ports.join(" ")}
    "$NFT" list table inet witness`;
  const listing = await run(["unshare", "--net", "sh", "-ec", script], {
    input: rulesetOf(network) + counters(ports),
    env: { ...nft.env, NFT: nft.path, NODE: process.execPath, SEND },
  });
  return [...listing.matchAll(/packets [1-9]\d* .*comment "(.*)"/g)].map(([, port]) => port);
}

describe("a node's default firewall", unless(nft.obstacle), () => {
  const cases = [
    ["routed: a member", ROUTED, MEMBER, "eth0", INTERNAL_PORTS],
    ["routed: a pod", ROUTED, ROUTED_POD, "cni0", INTERNAL_PORTS],
    ["routed: a stranger", ROUTED, STRANGER, "eth0", []],
    ["own: a member", OWN, MEMBER, "eth0", INTERNAL_PORTS],
    ["own: a pod of Cilium on this node", OWN, CILIUM_POD, "lxcb3f09a41c2d7", INTERNAL_PORTS],
    ["own: a pod of Cilium on another node", OWN, CILIUM_POD, "cilium_vxlan", INTERNAL_PORTS],
    ["own: a pod of Calico on another node", OWN, CILIUM_POD, "vxlan.calico", INTERNAL_PORTS],
    ["own: a stranger", OWN, STRANGER, "eth0", []],
    ["own: a stranger with an address of Cilium's pool", OWN, CILIUM_POD, "eth0", []],
    ["own: a stranger behind a bridge of LXC", OWN, STRANGER, "lxcbr0", []],
  ];
  for (const [who, network, from, device, wanted] of cases) {
    test(`${who} reaches ${wanted.length > 0 ? "all but etcd" : "only what is public"}`, async () =>
      assert.deepEqual(await admittedPorts(network, from, device), [...wanted, NODE_PORT]));
  }
});
