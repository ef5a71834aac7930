import assert from "node:assert/strict";
import { test } from "node:test";
import { BridgeRefused, bridgeScripts } from "./bridges.js";

const BRIDGE = { name: "br0", device: "eth0", mac: "02:00:00:00:00:01" };
const address = (local, prefixlen, scope = "global") => ({ local, prefixlen, scope });

/** Each row has the device's addresses and routes, and the commands that move them to `DEV`. */
const cases = [
  ["a global address moves", [address("192.0.2.1", 24)], [], ["address replace 192.0.2.1/24 dev DEV"]],
  ["a link-local address stays", [address("fe80::1", 64, "link")], [], []],
  [
    "an IPv6 address is usable at once",
    [address("2001:db8::1", 64)],
    [],
    ["address replace 2001:db8::1/64 dev DEV nodad"],
  ],
  ["the kernel's own routes are left to the kernel", [], [{ dst: "192.0.2.0/24", protocol: "kernel" }], []],
  [
    "the route to a gateway comes before the route through it",
    [],
    [{ dst: "default", gateway: "198.51.100.1", metric: 10, flags: ["onlink"] }, { dst: "198.51.100.1" }],
    ["route replace 198.51.100.1 dev DEV", "route replace default via 198.51.100.1 metric 10 dev DEV onlink"],
  ],
];
for (const [name, addresses, routes, moves] of cases) {
  test(name, () => {
    const { build, undo } = bridgeScripts(BRIDGE, { mtu: 1500, addr_info: addresses }, routes);
    const movesTo = (device) => moves.map((command) => command.replace("DEV", device));
    assert.deepEqual(build.trimEnd().split("\n"), [
      "link add name br0 address 02:00:00:00:00:01 mtu 1500 type bridge",
      "link set dev br0 up",
      "link set dev eth0 master br0",
      "address flush dev eth0 scope global",
      ...movesTo("br0"),
    ]);
    assert.deepEqual(undo.trimEnd().split("\n"), ["link delete dev br0", ...movesTo("eth0")]);
  });
}

test("a name with a space is refused", () => {
  assert.throws(() => bridgeScripts({ ...BRIDGE, name: "my bridge" }, { mtu: 1500, addr_info: [] }, []), BridgeRefused);
});
