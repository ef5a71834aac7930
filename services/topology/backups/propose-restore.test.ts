import assert from "node:assert/strict";
import { test } from "node:test";
import { EtcdBackup } from "../../../libs/api/index.js";
import { kinds } from "../../../libs/api/kinds.js";
import { proposeRestore } from "./propose-restore.js";

function node(name, group, change = {}) {
  const peerUrl = group === "control-plane" ? `https://${name}:2380` : "";
  const healthy = { hasJoined: true, isConnected: true, isHeld: false, version: "1.34.1" };
  return { name, group, peerUrl, machine: kinds.machine.complete({}), ...healthy, ...change };
}
const server = (name, change) => node(name, "control-plane", change);
const givenUp = { isConnected: false, machine: kinds.machine.complete({ metadata: { deletingSince: new Date(0) } }) };

function propose(machines, backup = {}) {
  const stored = EtcdBackup.fromPartial({ name: "b1", version: "1.34.1", nodes: ["a"], ...backup });
  return proposeRestore(kinds.cluster.complete({}), machines, stored, "id", 0);
}

// Each row has the machines, the fields of the backup that differ from the default, and the refusal.
const refusals = [
  ["a silent control-plane host", [server("a", { isConnected: false })], {}, /a of the control plane is silent/],
  ["a held control-plane host", [server("a", { isHeld: true })], {}, /a of the control plane is held/],
  [
    "a control plane with no host left",
    [server("a", givenUp), node("w", "work")],
    {},
    /no host of the control plane is left/,
  ],
  ["a backup of a later minor", [server("a")], { version: "1.35.0" }, /is of Kubernetes 1.35.0/],
  ["a backup two minors old", [server("a")], { version: "1.32.9" }, /is of Kubernetes 1.32.9/],
  [
    "an upgrade that would leave the backup behind",
    [server("a", { claimedFor: { kind: "upgrade", version: "1.35.0" } })],
    { version: "1.33.4" },
    /a on 1.35.0 cannot run/,
  ],
];

for (const [name, machines, backup, want] of refusals) {
  test(`a restore is refused for ${name}`, () => assert.match(propose(machines, backup).refusal, want));
}

test("a backup of the previous minor can be restored", () => {
  assert.deepEqual(propose([server("a")], { version: "1.33.4" }).warnings, []);
});

test("a restore leaves out given-up members, and notes the nodes that have joined and left", () => {
  const { restore } = propose([server("a"), server("b", givenUp), node("new", "work")], { nodes: ["a", "b", "gone"] });
  assert.deepEqual(Object.keys(restore.members), ["a"]);
  assert.deepEqual(restore.joinedNodes, ["new"]);
  assert.deepEqual(restore.departedNodes, ["gone"]);
});
