import assert from "node:assert/strict";
import { test } from "node:test";
import { kinds } from "../../../libs/api/kinds.js";
import { instanceSettingsOf } from "../../../libs/model/machine/settings.js";
import { prepareInterfaces } from "./addresses.js";
import { planBridges } from "./bridges.js";

const LAN = ["10.1.0.2/24"];
const device = (name, type = "ethernet", addresses = LAN, parent = "") => ({ name, type, addresses, parent });
const subnet = (space, cidr, containerRange) =>
  kinds.subnet.complete({ metadata: { name: space }, spec: { space, cidr, containerRange } });

const place = (
  interfaces,
  { spaces = [], containerNetworking = "", subnets = [subnet("lan", "10.1.0.0/24")] } = {},
) => ({
  subnets,
  container: kinds.machine.complete({
    metadata: { name: "box" },
    spec: { constraints: { spaces }, container: { type: "lxd" } },
  }),
  host: kinds.machine.complete({ status: { interfaces } }),
  settings: instanceSettingsOf({ instances: { containerNetworking } }),
});

test("a bridge's name fits 15 characters", () => {
  const names = {
    "eth0.100": "br-eth0-100",
    abcdefghijkl: "br-abcdefghijkl",
    abcdefghijklm: "b-abcdefghijklm",
    enx00e07cc81e1d: "b-x00e07cc81e1d",
    fourteenchars1: "b-5590a4-chars1",
  };
  for (const [deviceName, bridgeName] of Object.entries(names)) {
    const { bridges } = planBridges(place([device(deviceName)]));
    assert.equal(bridges[0].name, bridgeName);
  }
});

const cases = [
  ["the first device in natural order", [device("eth10"), device("eth2")], {}, "eth2"],
  [
    "every device of the default space",
    [device("eth10"), device("eth2"), device("lo", "loopback")],
    { subnets: [] },
    "eth2 eth10",
  ],
  ["nothing where there is a bridge", [device("br0", "bridge"), device("eth2")], {}, ""],
  ["a device although there is a private bridge", [device("lxdbr0", "bridge"), device("eth2")], {}, "eth2"],
  [
    "nothing on the private bridge under local",
    [device("lxdbr0", "bridge", ["10.7.0.1/24"]), device("eth2")],
    { containerNetworking: "local" },
    "",
  ],
  [
    "a VLAN on a bond, not the bond's part",
    [device("bond0", "bond", []), device("eth0", "ethernet", LAN, "bond0"), device("bond0.5", "vlan", LAN, "bond0")],
    {},
    "bond0.5",
  ],
];
for (const [name, interfaces, options, want] of cases) {
  test(`bridges ${name}`, () => {
    const { bridges } = planBridges(place(interfaces, options));
    assert.equal(bridges.map((bridge) => bridge.device).join(" "), want);
  });
}

test("a container gets one interface for each bridge, by DHCP where its Subnet has no range", () => {
  const subnets = [subnet("lan", "10.1.0.0/24"), subnet("six", "2001:db8::/64", "2001:db8::2-2001:db8::ffff")];
  const bridges = [device("br10", "bridge", ["2001:db8::2/64"]), device("br2", "bridge")];
  const { interfaces } = prepareInterfaces(
    place(bridges, { subnets, spaces: ["six", "lan"] }),
    new Set(["2001:db8::3"]),
  ).writes[0].resource.status;
  assert.deepEqual(
    interfaces.map(({ name, parent, method, addresses }) => [name, parent, method, ...addresses].join(" ")),
    ["eth0 br2 dhcp", "eth1 br10 static 2001:db8::4/64"],
  );
});
