// What the planner asks of drains, and when it takes one to be over.
import assert from "node:assert/strict";
import { test } from "node:test";
import { healthOf, reasonOf } from "../../libs/api/conditions.js";
import { DrainBehavior, NodeAction } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { durationMs } from "../../libs/api/units.js";
import { UNFINISHED } from "../../libs/model/kubernetes/unfinished.js";
import { newHold } from "../../libs/model/profile/holds.js";
import { MACHINE, Trial } from "../support/world.js";

const classSpec = (settings) => ({
  provisioner: "kubeadm",
  controlPlane: { machine: MACHINE },
  workers: { deployments: { name: "d", machine: MACHINE, ...settings } },
});
const cluster = (settings) => ({
  version: "1.34.1",
  workers: { deployments: [{ name: "web", class: "d", ...settings }] },
});
const SKIP = { selector: { matchLabels: { app: "cache" } }, behavior: "Skip" };
const REFUSAL = "the pod default/db cannot be evicted: The disruption budget db needs 1 healthy pods";

/** A running cluster whose drains are noted in `drains`, and end with `error` while that is set. */
async function running(settings) {
  const trial = Object.assign(new Trial(), { drains: [], error: "" });
  const model = trial.kubernetes("c");
  const run = model.run.bind(model);
  model.run = (operation, ...rest) => {
    const output = run(operation, ...rest);
    if (operation.action !== NodeAction.DRAIN) return output;
    trial.drains.push(operation);
    if (trial.error) throw new Error(trial.error);
    return output;
  };
  await trial.apply(classSpec(settings), cluster());
  trial.settle();
  const { name } = trial.machinesOf("web")[0].metadata;
  trial.hold = () => (trial.table(kinds.host).get(name).spec.hold = newHold("firmware", "me", undefined, true));
  trial.unhold = () => (trial.table(kinds.host).get(name).spec.hold = undefined);
  trial.isCordoned = () => model.contents.nodes[name].cordoned;
  trial.isDrained = () => trial.table(kinds.disruptionBudget).get("c").spec.claims[name]?.drained === true;
  return trial;
}

test("new rules replace no machine, and a cluster's take the place of its class's", async () => {
  const trial = await running();
  await trial.apply(classSpec({ drainRules: [SKIP] }));
  assert.deepEqual(trial.settle(), []);
  await trial.apply(undefined, cluster({ drainRules: [{ namespaces: ["web"], order: -5 }] }));
  assert.deepEqual([trial.settle(), trial.verdict()], [[], "MachinesReady"]);
  trial.hold();
  trial.settle();
  assert.deepEqual(
    trial.drains[0].drainRules.map(({ namespaces, order }) => [namespaces, order]),
    [[["web"], -5]],
  );
});

test("no drain starts until the nodes have had time to follow the API's address", async () => {
  const trial = await running();
  const movedAt = new Date(trial.nowMs);
  const membership = { metadata: { name: "c", project: "default" }, status: { apiAddressMovedAt: movedAt } };
  const snapshotOf = trial.snapshotOf.bind(trial);
  trial.snapshotOf = (name) => ({ ...snapshotOf(name), membership: kinds.clusterMembership.complete(membership) });
  trial.hold();
  trial.settle(30_000);
  assert.match(trial.waits(), /Reconnecting: .* is drained once the nodes have followed the API's address/);
  assert.equal(trial.drains.length, 0);
  trial.settle(10_000);
  assert.ok(trial.isDrained());
});

test("a group that is taken out of the cluster is drained by its last rules", async () => {
  const trial = await running({ drainRules: [SKIP] });
  await trial.apply(undefined, { version: "1.34.1" });
  assert.deepEqual(trial.settle(), ["drain web", "delete web"]);
  assert.equal(trial.drains[0].drainRules[0].behavior, DrainBehavior.SKIP);
});

test("drainTimeout takes no machine down until an agent has ended the drain, and what is left is named", async () => {
  const trial = await running({ drainTimeout: "1m" });
  trial.error = "the API server answered 503";
  await trial.apply(undefined, cluster({ replicas: 0 }));
  assert.deepEqual(trial.settle(5 * 60_000), ["drain web"]);
  assert.equal(new Set(trial.drains.map(({ drainId }) => drainId)).size, 1);
  assert.equal(durationMs(trial.drains[0].drainTimeout), 60_000);

  const snapshotOf = trial.snapshotOf.bind(trial);
  trial.snapshotOf = (name) => ({ ...snapshotOf(name), outputOf: () => REFUSAL });
  trial.error = "";
  const events = new Set();
  function noteEvents() {
    for (const event of trial.plan.events) if (event.reason === "DrainTimedOut") events.add(event);
  }
  assert.deepEqual(trial.settle(10_000, noteEvents), ["delete web"]);
  assert.equal(events.size, 1);
  assert.match([...events][0].message, /^the drain of c-web-\w+ ran out of time: the pod default\/db cannot/);
});

test("a drain that keeps failing makes its machine and cluster failing, until it succeeds", async () => {
  const trial = await running();
  const states = () => [trial.machinesOf("web")[0], trial.cluster].map((each) => `${reasonOf(each)} ${healthOf(each)}`);
  trial.error = "the API server answered 503";
  trial.hold();
  trial.settle(60_000);
  assert.deepEqual(states(), ["OperationFailed failing", "MachinesNotReady failing"]);
  trial.error = "";
  trial.settle(60_000);
  assert.deepEqual(states(), ["Held resting", "Held resting"]);
});

test("refused evictions are a failure only while the drain does not move", async () => {
  const trial = await running();
  const reason = () => reasonOf(trial.machinesOf("web")[0]);
  trial.hold();
  for (const pod of [1, 2, 3]) {
    trial.error = UNFINISHED + REFUSAL.replace("default/db", `default/db-${pod}`);
    trial.settle(20_000);
    assert.equal(reason(), "Maintenance");
  }
  trial.settle(30_000);
  assert.equal(reason(), "DrainBlocked");
  trial.error = `${UNFINISHED}evicted, and not ended yet: default/db-3`;
  trial.settle(60_000);
  assert.equal(reason(), "Maintenance");
});

test("drainTimeout does not pass while no agent can drain", async () => {
  const trial = await running({ drainTimeout: "1m" });
  trial.hold();
  trial.look();
  trial.dead.add(trial.machinesOf("control-plane")[0].metadata.name);
  trial.settle(5 * 60_000);
  assert.deepEqual([trial.drains, trial.isDrained()], [[], false]);
});

test("a drain that waits names its cause between attempts too, and is uncordoned when it is called off", async () => {
  const trial = await running();
  trial.error = UNFINISHED + REFUSAL;
  trial.hold();
  trial.settle();
  const isNamed = () =>
    assert.match(trial.waits(), /(Unfinished|DrainBlocked): draining c-web-\w+ is not finished: the pod default\/db/);
  trial.settle(30_000, isNamed);
  assert.equal(trial.isCordoned(), true);
  trial.unhold();
  assert.deepEqual([trial.settle(), trial.isCordoned()], [["uncordon web"], false]);
});

test("a node that is held again during its uncordon is drained again, and uncordoned again", async () => {
  const trial = await running();
  trial.hold();
  trial.settle();
  trial.unhold();
  const isUncordoning = () => trial.all(kinds.operation).some(({ spec }) => spec.node.action === NodeAction.UNCORDON);
  let isHeldAgain = false;
  function holdAgain() {
    assert.ok(trial.isCordoned() || !trial.isDrained(), "it passes for drained while it takes pods");
    if (isHeldAgain || !isUncordoning()) return;
    trial.hold();
    isHeldAgain = true;
  }
  assert.deepEqual(trial.settle(10_000, holdAgain), ["uncordon web", "drain web"]);
  assert.notEqual(trial.drains[1].drainId, trial.drains[0].drainId);
  trial.unhold();
  assert.deepEqual([trial.settle(), trial.isCordoned()], [["uncordon web"], false]);
});

for (const [drainRules, problem] of [
  [[{ behavior: "Skip" }], /drainRules\[0\]: would skip every pod; give selector.matchLabels or namespaces/],
  [[{ ...SKIP, order: 1 }], /drainRules\[0\].order: pods that are skipped have no turn; remove it/],
  [[{ ...SKIP, behavior: "Ignore" }], /Evict, Skip, WaitCompleted/],
  [[{ order: "first" }], /"first" is not a whole number/],
  [[{ namespaces: ["kube-*"] }], /namespaces\[0\]: "kube-\*" is not a name/],
  [[{ namespaces: [], order: 1 }], /could mean none or all/],
  [[{ selector: { matchLabels: { "a b": "c" } } }], /"a b" is not a label key/],
  [[{ order: 1 }, SKIP], /drainRules\[1\]: never applies, as drainRules\[0\] matches its pods first; move it up/],
  [[{ namespaces: ["a", "b"] }, { ...SKIP, namespaces: ["b"] }], /drainRules\[1\]: never applies/],
]) {
  test(`admission refuses the rules ${JSON.stringify(drainRules)}`, async () => {
    assert.match(await new Trial().tryApply(classSpec({ drainRules })), problem);
    assert.match(await new Trial().tryApply(classSpec(), cluster({ drainRules })), problem);
  });
}

test("admission refuses rules for plain hosts", async () => {
  const plain = (settings) => ({ provisioner: "plain", workers: classSpec(settings).workers });
  const rules = { drainRules: [SKIP] };
  assert.match(await new Trial().tryApply(plain(rules)), /drainRules: is for Kubernetes/);
  assert.match(
    await new Trial().tryApply(plain(), { workers: cluster(rules).workers }),
    /drainRules: is for Kubernetes/,
  );
});
