// What the planner asks of drains, and when it takes one to be over.
import assert from "node:assert/strict";
import { test } from "node:test";
import { healthOf, reasonOf } from "../../libs/api/conditions.js";
import { DrainBehavior, NodeAction } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { durationMs } from "../../libs/api/units.js";
import { UNFINISHED } from "../../libs/model/kubernetes/unfinished.js";
import { newHold } from "../../libs/model/profile/holds.js";
import { MACHINE, TestCluster } from "../support/test-cluster.js";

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

/** A cluster with one worker, which tests drain by holding it. */
class DrainedCluster extends TestCluster {
  /** Each attempt at a drain so far. */
  drains = [];
  /** While this is set, every attempt ends with it. */
  error = "";

  constructor() {
    super();
    this.interceptOperations((operation, run) => {
      const output = run();
      if (operation.action !== NodeAction.DRAIN) return output;
      this.drains.push(operation);
      if (this.error) throw new Error(this.error);
      return output;
    });
  }

  get #worker() {
    return this.namesOf("web")[0];
  }

  hold() {
    this.host(this.#worker).spec.hold = newHold("firmware", "me", undefined, true);
  }

  unhold() {
    this.host(this.#worker).spec.hold = undefined;
  }

  isCordoned = () => this.kubernetes("c").contents.nodes[this.#worker].cordoned;
  isDrained = () => this.claims()[this.#worker]?.drained === true;
}

const running = (settings) => new DrainedCluster().bringUp(classSpec(settings), cluster());

test("new rules replace no machine, and a cluster's take the place of its class's", async () => {
  const sim = await running();
  await sim.apply(classSpec({ drainRules: [SKIP] }));
  assert.deepEqual(sim.settle(), []);
  await sim.apply(undefined, cluster({ drainRules: [{ namespaces: ["web"], order: -5 }] }));
  assert.deepEqual([sim.settle(), sim.readyReason()], [[], "MachinesReady"]);
  sim.hold();
  sim.settle();
  assert.deepEqual(
    sim.drains[0].drainRules.map(({ namespaces, order }) => [namespaces, order]),
    [[["web"], -5]],
  );
});

test("no drain starts until the nodes have had time to follow the API's address", async () => {
  const sim = await running();
  const movedAt = new Date(sim.nowMs);
  const membership = { metadata: { name: "c", project: "default" }, status: { apiAddressMovedAt: movedAt } };
  sim.editSnapshots((snapshot) => ({ ...snapshot, membership: kinds.clusterMembership.complete(membership) }));
  sim.hold();
  sim.settle(30_000);
  assert.match(sim.waits(), /Reconnecting: .* is drained once the nodes have followed the API's address/);
  assert.equal(sim.drains.length, 0);
  sim.settle(10_000);
  assert.ok(sim.isDrained());
});

test("a group that is taken out of the cluster is drained by its last rules", async () => {
  const sim = await running({ drainRules: [SKIP] });
  await sim.apply(undefined, { version: "1.34.1" });
  assert.deepEqual(sim.settle(), ["drain web", "delete web"]);
  assert.equal(sim.drains[0].drainRules[0].behavior, DrainBehavior.SKIP);
});

test("drainTimeout takes no machine down until an agent has ended the drain, and what is left is named", async () => {
  const sim = await running({ drainTimeout: "1m" });
  sim.error = "the API server answered 503";
  await sim.apply(undefined, cluster({ replicas: 0 }));
  assert.deepEqual(sim.settle(5 * 60_000), ["drain web"]);
  assert.equal(new Set(sim.drains.map(({ drainId }) => drainId)).size, 1);
  assert.equal(durationMs(sim.drains[0].drainTimeout), 60_000);

  sim.editSnapshots((snapshot) => ({ ...snapshot, outputOf: () => REFUSAL }));
  sim.error = "";
  const events = new Set();
  function noteEvents() {
    for (const event of sim.plan.events) if (event.reason === "DrainTimedOut") events.add(event);
  }
  assert.deepEqual(sim.settle(10_000, noteEvents), ["delete web"]);
  assert.equal(events.size, 1);
  assert.match([...events][0].message, /^the drain of c-web-\w+ ran out of time: the pod default\/db cannot/);
});

test("a drain that keeps failing makes its machine and cluster failing, until it succeeds", async () => {
  const sim = await running();
  const states = () => [sim.machinesOf("web")[0], sim.cluster].map((each) => `${reasonOf(each)} ${healthOf(each)}`);
  sim.error = "the API server answered 503";
  sim.hold();
  sim.settle(60_000);
  assert.deepEqual(states(), ["OperationFailed failing", "MachinesNotReady failing"]);
  sim.error = "";
  sim.settle(60_000);
  assert.deepEqual(states(), ["Held resting", "Held resting"]);
});

test("refused evictions are a failure only while the drain does not move", async () => {
  const sim = await running();
  const reason = () => reasonOf(sim.machinesOf("web")[0]);
  sim.hold();
  for (const pod of [1, 2, 3]) {
    sim.error = UNFINISHED + REFUSAL.replace("default/db", `default/db-${pod}`);
    sim.settle(20_000);
    assert.equal(reason(), "Maintenance");
  }
  sim.settle(30_000);
  assert.equal(reason(), "DrainBlocked");
  sim.error = `${UNFINISHED}evicted, and not ended yet: default/db-3`;
  sim.settle(60_000);
  assert.equal(reason(), "Maintenance");
});

test("drainTimeout does not pass while no agent can drain", async () => {
  const sim = await running({ drainTimeout: "1m" });
  sim.hold();
  sim.planOnce();
  sim.dead.add(sim.namesOf("control-plane")[0]);
  sim.settle(5 * 60_000);
  assert.deepEqual([sim.drains, sim.isDrained()], [[], false]);
});

test("a drain that waits names its cause between attempts too, and is uncordoned when it is called off", async () => {
  const sim = await running();
  sim.error = UNFINISHED + REFUSAL;
  sim.hold();
  sim.settle();
  const assertCauseIsNamed = () =>
    assert.match(sim.waits(), /(Unfinished|DrainBlocked): draining c-web-\w+ is not finished: the pod default\/db/);
  sim.settle(30_000, assertCauseIsNamed);
  assert.equal(sim.isCordoned(), true);
  sim.unhold();
  assert.deepEqual([sim.settle(), sim.isCordoned()], [["uncordon web"], false]);
});

test("a node that is held again during its uncordon is drained again, and uncordoned again", async () => {
  const sim = await running();
  sim.hold();
  sim.settle();
  sim.unhold();
  const isUncordoning = () => sim.operationsOf(NodeAction.UNCORDON).length > 0;
  let isHeldAgain = false;
  function holdAgain() {
    assert.ok(sim.isCordoned() || !sim.isDrained(), "the node counts as drained while it accepts pods");
    if (isHeldAgain || !isUncordoning()) return;
    sim.hold();
    isHeldAgain = true;
  }
  assert.deepEqual(sim.settle(10_000, holdAgain), ["uncordon web", "drain web"]);
  assert.notEqual(sim.drains[1].drainId, sim.drains[0].drainId);
  sim.unhold();
  assert.deepEqual([sim.settle(), sim.isCordoned()], [["uncordon web"], false]);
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
    assert.match(await new TestCluster().tryApply(classSpec({ drainRules })), problem);
    assert.match(await new TestCluster().tryApply(classSpec(), cluster({ drainRules })), problem);
  });
}

test("admission refuses rules for plain hosts", async () => {
  const plain = (settings) => ({ provisioner: "plain", workers: classSpec(settings).workers });
  const rules = { drainRules: [SKIP] };
  assert.match(await new TestCluster().tryApply(plain(rules)), /drainRules: is for Kubernetes/);
  assert.match(
    await new TestCluster().tryApply(plain(), { workers: cluster(rules).workers }),
    /drainRules: is for Kubernetes/,
  );
});
