import assert from "node:assert/strict";
import { test } from "node:test";
import { NetworkInterface } from "../api/index.js";
import { cloudConfigProblem, networkConfigFor } from "./boot.js";

const configs = [
  ["an empty cloud-config is accepted", "", undefined],
  ["commands in a list are accepted", "runcmd: [date]", undefined],
  ["a single command is refused, as oakum must add its own", "runcmd: date", "runcmd must be a list"],
  ["a list is not cloud-config", "- a", "it must be keys and values"],
  ["a syntax error is placed, but not quoted", "a: 1\npassword: b: c", "it is not YAML at its line 2"],
];
for (const [name, text, problem] of configs) test(name, () => assert.equal(cloudConfigProblem(text), problem));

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
    const config = JSON.parse(networkConfigFor([NetworkInterface.fromPartial({ name: "eth0", mac: "m", ...given })]));
    assert.deepEqual(config.ethernets.eth0, { match: { macaddress: "m" }, "set-name": "eth0", ...expected });
  });
}
