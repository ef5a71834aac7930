import assert from "node:assert/strict";
import { test } from "node:test";
import { InstanceSpec, NetworkInterface } from "../api/index.js";
import { linksOf, networkConfigFor } from "./network-config.js";

const ethernetsOf = (links, guest) => JSON.parse(networkConfigFor(links, guest)).ethernets;

const interfaces = [
  ["an interface can ask DHCP", { method: "dhcp", mtu: 9000 }, { mtu: 9000, dhcp4: true }],
  [
    "a gateway becomes the default route of its own family",
    { addresses: ["fd00::2/64"], gateway: "fd00::1" },
    { addresses: ["fd00::2/64"], routes: [{ to: "::/0", via: "fd00::1" }] },
  ],
  [
    "an interface with no gateway has no default route",
    { addresses: ["10.0.0.2/24"], dns: ["10.0.0.1"] },
    { addresses: ["10.0.0.2/24"], routes: [], nameservers: { addresses: ["10.0.0.1"] } },
  ],
];
for (const [name, given, expected] of interfaces) {
  test(name, () => {
    const links = linksOf(InstanceSpec.create(), [NetworkInterface.fromPartial({ name: "eth0", mac: "m", ...given })]);
    assert.deepEqual(ethernetsOf(links, "container").eth0, expected);
    assert.deepEqual(ethernetsOf(links, "virtual-machine").eth0, {
      match: { macaddress: "m" },
      "set-name": "eth0",
      ...expected,
    });
  });
}

test("each space gets an interface that asks DHCP of its own family, and the first has the best route", () => {
  const subnets = [
    { space: "front", cidr: "10.0.0.0/24", id: "a" },
    { space: "back", cidr: "fd00::/64", id: "b" },
  ];
  const links = linksOf(InstanceSpec.fromPartial({ machineUid: "1", subnets }), []);
  assert.deepEqual(ethernetsOf(links, "container"), {
    eth0: { dhcp4: true, "dhcp4-overrides": { "route-metric": 100 } },
    eth1: { dhcp6: true, "dhcp6-overrides": { "route-metric": 200 } },
  });

  const ofAnotherMachine = linksOf(InstanceSpec.fromPartial({ machineUid: "2", subnets }), []);
  const macs = [...links, ...ofAnotherMachine].map(({ mac }) => mac);
  assert.equal(new Set(macs).size, 4);
  for (const mac of macs) assert.match(mac, /^02(:[0-9a-f]{2}){5}$/);
});
