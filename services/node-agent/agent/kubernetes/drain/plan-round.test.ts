import assert from "node:assert/strict";
import { test } from "node:test";
import { DrainBehavior, DrainRule } from "../../../../../libs/api/index.js";
import { planRound } from "./plan-round.js";

const BEFORE = "2030-01-01T00:00:00Z";
const AFTER = "2030-01-01T00:00:02Z";
const record = { drainId: "d", cordonedAtMs: Date.parse(BEFORE) + 1_000, podUids: ["a", "b"] };

function pod(name, metadata = {}, spec = {}) {
  const defaults = {
    name,
    uid: name,
    namespace: "n",
    labels: { app: name },
    creationTimestamp: BEFORE,
    ownerReferences: [{ kind: "ReplicaSet" }],
  };
  return { metadata: { ...defaults, ...metadata }, spec };
}
const rule = (app, more) => DrainRule.fromPartial({ selector: { matchLabels: { app } }, ...more });
const tolerating = (toleration) => pod("new", {}, { tolerations: [toleration] });
const LETS_A_COMPLETE = [rule("a", { behavior: DrainBehavior.WAIT_COMPLETED }), rule("b", { order: 1 })];
const BARE = pod("a", { ownerReferences: undefined });

const cases = [
  ["a static pod stays", { pods: [pod("a", { annotations: { "kubernetes.io/config.mirror": "x" } })] }, "staying a"],
  ["a pod that was made after the cordon stays", { pods: [pod("new", { creationTimestamp: AFTER })] }, "staying new"],
  ["a pod that was on its way at the cordon is evicted", { pods: [pod("new")] }, "evict new"],
  ["an older pod that came by tolerating every taint stays", { pods: [tolerating({})] }, "staying new"],
  [
    "the toleration that every pod gets is not one of the cordon",
    { pods: [tolerating({ key: "node.kubernetes.io/not-ready", effect: "NoExecute" })] },
    "evict new",
  ],
  [
    "the first rule that matches decides",
    {
      pods: [pod("a")],
      rules: [rule("a"), DrainRule.fromPartial({ namespaces: ["n"], behavior: DrainBehavior.SKIP })],
    },
    "evict a",
  ],
  ["a pod that may complete holds up later ones", { rules: LETS_A_COMPLETE }, "completing a, later b"],
  ["force lets none complete, and keeps the order", { rules: LETS_A_COMPLETE, isForced: true }, "evict a, later b"],
  ["none completes on an unreachable node", { rules: LETS_A_COMPLETE, isUnreachable: true }, "evict a, later b"],
  ["none is put off once the time is up", { rules: LETS_A_COMPLETE, isOverdue: true }, "evict a, evict b"],
  ["a pod that nothing would make again is waited for", { pods: [BARE, pod("b")] }, "evict b, irreplaceable a"],
  ["a rule lets a pod with no controller be evicted", { pods: [BARE], rules: [rule("a")] }, "evict a"],
  ["a completed pod with no controller is evicted", { pods: [{ ...BARE, status: { phase: "Succeeded" } }] }, "evict a"],
  ["force evicts a pod with no controller", { pods: [BARE], isForced: true }, "evict a"],
  ["a pod with no controller is evicted once the time is up", { pods: [BARE], isOverdue: true }, "evict a"],
  ["a pod with no controller does not hold up an unreachable node", { pods: [BARE], isUnreachable: true }, "evict a"],
];
for (const [name, facts, wanted] of cases) {
  test(name, () => {
    const round = planRound({ pods: [pod("a"), pod("b")], record, rules: [], ...facts });
    const verdicts = Object.entries(round).flatMap(([what, pods]) =>
      pods.map((each) => `${what} ${each.metadata.name}`),
    );
    assert.equal(verdicts.join(", "), wanted);
  });
}
