import assert from "node:assert/strict";
import { test } from "node:test";
import { conditionFalse, conditionTrue } from "../../libs/api/conditions.js";
import { RolloutPhase } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { assessConvergence } from "./convergence.js";

const READY = [{ type: "Ready", ...conditionTrue("Ready") }];
const NOT_READY = [{ type: "Ready", ...conditionFalse("Failing", "it does not work") }];

/** A resource whose controller has seen generation 2. */
function entry(kind, name, status, spec = {}) {
  const resource = kind.complete({
    metadata: { name, generation: 2 },
    spec,
    status: { observedGeneration: 2, ...status },
  });
  return { kind, resource };
}

const applied = (kind, name, generation) => ({ resource: { kind, name }, generation });
const namesOf = (entries) => entries.map(({ resource }) => resource.metadata.name);
const readyShop = entry(kinds.cluster, "shop", { conditions: READY });
const followerAt = (classRevision) =>
  entry(kinds.cluster, "shop", { conditions: READY, classRevision }, { class: "basic", classRevision: "latest" });

const cases = [
  {
    name: "ignores a resource that was not applied",
    entry: entry(kinds.cluster, "other", { conditions: NOT_READY }),
    applied: applied("Cluster", "shop", 2),
    want: {},
  },
  {
    name: "is done with a resource that is ready at the applied generation",
    entry: readyShop,
    applied: applied("Cluster", "shop", 2),
    want: { followed: ["shop"] },
  },
  {
    name: "waits while the watch still shows an older generation",
    entry: readyShop,
    applied: applied("Cluster", "shop", 3),
    want: { followed: ["shop"], pending: ["shop"] },
  },
  {
    name: "waits for a cluster that follows an applied class",
    entry: followerAt(4),
    applied: applied("ClusterClass", "basic", 5),
    want: { followed: ["shop"], pending: ["shop"] },
  },
  {
    name: "is done once that cluster has the class's new revision",
    entry: followerAt(5),
    applied: applied("ClusterClass", "basic", 5),
    want: { followed: ["shop"] },
  },
  {
    name: "reports a Rollout that has failed",
    entry: entry(kinds.rollout, "autumn", { conditions: NOT_READY, phase: RolloutPhase.FAILED }),
    applied: applied("Rollout", "autumn", 2),
    want: { followed: ["autumn"], pending: ["autumn"], failed: ["autumn"] },
  },
];
for (const { name, entry, applied, want } of cases) {
  test(name, () => {
    const { followed, pending, failed } = assessConvergence([entry], [applied]);
    const got = { followed: namesOf(followed), pending: namesOf(pending), failed: namesOf(failed) };
    assert.deepEqual(got, { followed: [], pending: [], failed: [], ...want });
  });
}

const hostCases = [
  ["a failing host blocks the wait for its profile", { profiles: { web: 2 } }, true],
  ["a host that fails on an older generation does not block the wait", { profiles: { web: 1 } }, false],
  [
    "a failing host that waits for a permit does not block the wait",
    { profiles: { web: 2 }, wantsPermit: true },
    false,
  ],
  ["a failing host with another profile does not block the wait", { profiles: { db: 2 } }, false],
];
for (const [name, status, blocksWait] of hostCases) {
  test(name, () => {
    const profile = entry(kinds.hostProfile, "web", { conditions: NOT_READY });
    const host = entry(kinds.host, "web-1", { conditions: NOT_READY, ...status });
    const { failingHosts } = assessConvergence([profile, host], [applied("HostProfile", "web", 2)]);
    assert.equal(failingHosts[0].blocksWait, blocksWait);
  });
}
