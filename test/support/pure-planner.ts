// Every simulation plans through this, so every state that one reaches shows that the planner is pure.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { deepEqual } from "fast-equals";
import { planCluster } from "../../services/topology/cluster/planner/plan-cluster.js";

function frozenCopy(value) {
  if (Array.isArray(value)) return Object.freeze(value.map(frozenCopy));
  if (value?.constructor !== Object) return value;
  const copy = {};
  for (const key in value) copy[key] = frozenCopy(value[key]);
  return Object.freeze(copy);
}

function frozenSnapshot({ groups, unusedHosts, ...rest }) {
  return Object.freeze({
    ...frozenCopy(rest),
    // Kinds are compared by identity, so they are not copied.
    groups: Object.freeze(groups.map(({ kind, resource }) => ({ kind, resource: frozenCopy(resource) }))),
    unusedHosts: () => frozenCopy(unusedHosts()),
  });
}

/**
 * Like `planCluster`, but it plans a second time, from a frozen copy of the snapshot. So it throws if the planner
 * changes its snapshot, or if the plan depends on anything else, such as the clock or an earlier plan.
 */
export function planTwice(snapshot, { nowMs, newUid = randomUUID }) {
  const frozen = frozenSnapshot(snapshot);
  const uids = [];
  function recordedUid() {
    uids.push(newUid());
    return uids.at(-1);
  }
  const first = planCluster(snapshot, { nowMs, newUid: recordedUid });
  const second = planCluster(frozen, { nowMs, newUid: () => uids.shift() });
  // Node's own comparison is slow, so it only explains a difference.
  if (!deepEqual(first, second)) assert.deepEqual(second, first, "the planner made two plans from one snapshot");
  return first;
}
