import assert from "node:assert/strict";
import { test } from "node:test";
import { checkAssignment, keepalivedConfig, nginxConfig } from "./configs.js";

const ingress = (change) => ({
  address: "192.0.2.10",
  port: 80,
  targetPort: 8080,
  ownAddress: "192.0.2.1",
  peers: ["192.0.2.2"],
  members: ["192.0.2.21", "192.0.2.22"],
  healthy: [],
  active: true,
  ...change,
});

const upstreamCases = [
  ["only healthy members get traffic", { healthy: ["192.0.2.22"] }, ["192.0.2.22:8080"]],
  ["all members get traffic if none is healthy", {}, ["192.0.2.21:8080", "192.0.2.22:8080"]],
  ["an ingress with no members has a placeholder", { members: [] }, ["127.0.0.1:1"]],
  ["an IPv6 member is in brackets", { healthy: ["2001:db8::1"] }, ["[2001:db8::1]:8080"]],
];
for (const [name, change, expected] of upstreamCases) {
  test(name, () => {
    const config = nginxConfig([ingress(change)], "stream.so");
    const upstreams = [...config.matchAll(/server (\S+) (?:max_fails|down)/g)].map(([, target]) => target);
    assert.deepEqual(upstreams, expected);
  });
}

const electionCases = [
  ["a host that is not active holds no address", [{ active: false }], undefined],
  ["ingresses on one address share an election", [{ port: 80 }, { port: 443 }], ["at_192_0_2_10"]],
  ["each address has its own election", [{}, { address: "192.0.2.11" }], ["at_192_0_2_10", "at_192_0_2_11"]],
];
for (const [name, changes, expected] of electionCases) {
  test(name, () => {
    const config = keepalivedConfig(changes.map(ingress), () => "eth0");
    assert.deepEqual(config?.match(/(?<=vrrp_instance )\w+/g), expected);
  });
}

test("a member that is not an IP address never reaches a configuration", () => {
  assert.throws(() => checkAssignment(ingress({ members: ["web-1"] })), /"web-1" is not an IP address/);
});
