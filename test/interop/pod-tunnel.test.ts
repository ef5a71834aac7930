// The tunnel of a `vxlan` pod network in the real kernel. Two nodes, a pod on each, and a router between the nodes that
// drops foreign source addresses each have a network namespace of their own.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { describe, test } from "node:test";
import { PodNetwork } from "../../libs/api/index.js";
import { run } from "../../libs/base/programs.js";
import {
  asLines,
  bootCommands,
  bootLists,
  podRuleset,
  RULES_PATH,
} from "../../services/node-agent/agent/drivers/pod-network/configs.js";
import { readTunnel } from "../../services/node-agent/agent/drivers/pod-network/read-tunnel.js";
import { diffTunnel, TUNNEL, wantedTunnel } from "../../services/node-agent/agent/drivers/pod-network/tunnel.js";
import { eventually } from "../support/eventually.js";
import { nftInNamespaces } from "../support/nft.js";
import { scratch } from "../support/scratch.js";
import { unless } from "../support/skip.js";

const nft = await nftInNamespaces();

/** Each family's addresses, for the side 1 or 2 of the router. */
const IPV4 = {
  match: "ip",
  pods: "10.244.0.0/16",
  node: (side) => `198.18.${side}.2`,
  router: (side) => `198.18.${side}.1`,
  podPrefix: (side) => `10.244.${side}.`,
  podNetwork: (side) => `10.244.${side}.0/24`,
  /** A second address of the node on side 2, which is not in the list of members. */
  spare: "198.18.2.9",
  suffix: "/24",
};
const IPV6 = {
  match: "ip6",
  pods: "fd00:244::/48",
  node: (side) => `2001:db8:${side}::2`,
  router: (side) => `2001:db8:${side}::1`,
  podPrefix: (side) => `fd00:244:0:${side}::`,
  podNetwork: (side) => `fd00:244:0:${side}::/64`,
  spare: "2001:db8:2::9",
  suffix: "/64",
};
const FAMILIES = [IPV4, IPV6];

/** Makes a namespace that forwards packets, and ends with the test. */
async function namespace(t) {
  const holder = spawn("unshare", ["--net", "sh", "-c", "echo; exec cat"], { stdio: ["pipe", "pipe", "inherit"] });
  t.after(() => holder.kill());
  await once(holder.stdout, "data");
  const enter = ["nsenter", `--target=${holder.pid}`, "--net"];
  const inside = (argv, input) => run([...enter, ...argv], { input, env: { ...nft.env, NFT: nft.path } });
  const sh = (script) => inside(["sh", "-ec", script]);
  await sh(`ip link set lo up; cd /proc/sys/net
    echo 1 | tee ipv4/ip_forward ipv6/conf/all/forwarding; echo 0 >ipv6/conf/default/accept_dad`);
  return { pid: holder.pid, enter, run: inside, sh };
}

/** Joins two namespaces with a link. The inner one gets its default routes through the outer one. */
async function connect(outer, device, inner, addressesOf) {
  await outer.sh(`ip link add ${device} up type veth peer name eth0 netns ${inner.pid}`);
  await inner.sh("ip link set eth0 up");
  for (const family of FAMILIES) {
    const [gateway, address] = addressesOf(family);
    await outer.sh(`ip address add ${gateway}${family.suffix} dev ${device}`);
    await inner.sh(`ip address add ${address}${family.suffix} dev eth0; ip route add default via ${gateway}`);
  }
}

/** Runs what the node's unit runs at boot, with its files in a scratch folder. */
async function boot(node, pods, tunnel) {
  const folder = scratch();
  for (const { path, content } of [{ path: RULES_PATH, content: podRuleset(pods, []) }, ...bootLists(pods, tunnel)]) {
    writeFileSync(join(folder, basename(path)), content);
  }
  const script = bootCommands(tunnel).map((line) => line.replace(/^-/, "").replace(/^nft/, '"$NFT"'));
  await node.sh(script.join("\n").replaceAll("/etc/oakum-agent", folder));
}

async function site(t, main) {
  const router = await namespace(t);
  const onlyNodes = FAMILIES.map(
    ({ match, node, spare }) => `${match} saddr != { ${node(1)}, ${node(2)}, ${spare} } drop`,
  );
  const rules = `table inet cloud {\nchain forward {\ntype filter hook forward priority 0\n${asLines(onlyNodes)}}\n}\n`;
  await router.run([nft.path, "--file", "-"], rules);

  async function sideOf(side, other) {
    const node = await namespace(t);
    const pod = await namespace(t);
    await connect(router, `side${side}`, node, (family) => [family.router(side), family.node(side)]);
    await connect(node, "cni0", pod, (family) => [`${family.podPrefix(side)}1`, `${family.podPrefix(side)}2`]);
    const pods = PodNetwork.fromPartial({
      clusterNetworks: FAMILIES.map((family) => family.pods),
      ownNetworks: FAMILIES.map((family) => family.podNetwork(side)),
      ownAddress: main.node(side),
      routes: Object.fromEntries(FAMILIES.map((family) => [family.podNetwork(other), main.node(other)])),
      nodeAddresses: FAMILIES.flatMap((family) => [family.node(1), family.node(2)]),
      guarded: true,
      tunnelled: true,
    });
    const tunnel = wantedTunnel(pods, 1500);
    await boot(node, pods, tunnel);
    await pod.sh(`ip link set eth0 mtu ${tunnel.mtu}`);
    return { node, pod, tunnel };
  }
  return { router, near: await sideOf(1, 2), far: await sideOf(2, 1) };
}

/** Starts a server that answers with the caller's address, and then with enough to fill several packets. */
async function serve(t, { enter: [program, ...args] }) {
  const answer = 's.on("error", () => {}).end(s.remoteAddress.replace("::ffff:", "").padEnd(20000))';
  const script = `require("net").createServer((s) => ${answer}).listen(80, () => console.log("ready"))`;
  const server = spawn(program, [...args, process.execPath, "-e", script], { stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => server.kill());
  await once(server.stdout, "data");
}

async function sourceSeenBy(address, from) {
  const answer = await from.run(["timeout", "30", "bash", "-c", `cat </dev/tcp/${address}/80`]);
  assert.equal(answer.length, 20_000);
  return answer.trim();
}

/** Sends a packet for the tunnel's id to a node. */
function sendToTunnel(address, from) {
  const header = "\\x08\\0\\0\\0\\0\\0\\x6f\\0";
  return from.run(["bash", "-c", `printf '${header}%064d' 0 >/dev/udp/${address}/4789`]);
}

describe("the tunnel between nodes", unless(nft.obstacle), () => {
  for (const [main, name, mtu] of [
    [IPV4, "IPv4", 1450],
    [IPV6, "IPv6", 1430],
  ]) {
    test(`carries both families over ${name}, and lets nobody else in`, async (t) => {
      const { router, near, far } = await site(t, main);
      assert.equal(near.tunnel.mtu, mtu);
      await Promise.all([serve(t, far.pod), serve(t, far.node)]);
      for (const { podPrefix, podNetwork, node } of FAMILIES) {
        assert.equal(await sourceSeenBy(`${podPrefix(2)}2`, near.pod), `${podPrefix(1)}2`);
        assert.equal(await sourceSeenBy(`${podPrefix(2)}2`, near.node), podNetwork(1).split("/")[0]);
        assert.equal(await sourceSeenBy(node(2), near.pod), node(1));
      }

      // The tunnel's own packets are told from the test's by their length.
      const witness = `table inet witness {
        chain late {
          type filter hook input priority 100
          udp dport 4789 udp length 80 counter
        }
      }`;
      await far.node.sh(`ip address add ${main.spare}${main.suffix} dev eth0`);
      await far.node.run([nft.path, "--file", "-"], witness);
      const admitted = async () => /packets (\d+)/.exec(await far.node.run([nft.path, "list table inet witness"]))[1];
      for (const outsider of [router, near.pod, far.pod]) await sendToTunnel(main.node(2), outsider);
      await sendToTunnel(main.spare, near.pod);
      // This answer comes after those packets have arrived, also if a neighbour had to be looked up for them.
      await sourceSeenBy(main.spare, near.pod);
      assert.equal(await admitted(), "0");
      await sendToTunnel(main.node(2), near.node);
      await eventually(async () => assert.equal(await admitted(), "1"));
    });
  }

  test("is repaired in one pass, whatever was done to it", async (t) => {
    const { node, tunnel } = (await site(t, IPV4)).near;
    const [[mac, address]] = Object.entries(tunnel.destinations);
    const commandsNow = async () => diffTunnel(tunnel, await readTunnel(node.run));
    const NONE = { ip: [], bridge: [] };
    assert.deepEqual(await commandsNow(), NONE);

    for (const edit of [
      `ip link set ${TUNNEL} down`,
      `ip link set ${TUNNEL} mtu 1300`,
      `ip link set ${TUNNEL} address 02:00:00:00:00:01`,
      `ip address flush dev ${TUNNEL}; ip address add 10.244.9.0/32 dev ${TUNNEL}`,
      `ip neighbour replace 10.244.2.0 lladdr 02:00:00:00:00:01 dev ${TUNNEL} nud permanent`,
      `ip neighbour add 10.244.9.0 lladdr ${mac} dev ${TUNNEL} nud permanent`,
      `bridge fdb replace ${mac} dev ${TUNNEL} dst 198.18.9.9`,
      `bridge fdb add 02:00:00:00:00:01 dev ${TUNNEL} dst ${address}`,
      `ip link delete ${TUNNEL}`,
    ]) {
      await node.sh(edit);
      const commands = await commandsNow();
      assert.notDeepEqual(commands, NONE, edit);
      for (const program of ["ip", "bridge"]) await node.run([program, "-batch", "-"], asLines(commands[program]));
      assert.deepEqual(await commandsNow(), NONE, edit);
    }
  });
});
