import assert from "node:assert/strict";
import { test } from "node:test";
import { kinds } from "../../../libs/api/kinds.js";
import { leftoversAmong, whyKept } from "./leftovers.js";

const entry = (kind, name, spec = {}) => ({
  kind,
  resource: kind.complete({ metadata: { project: "default", name }, spec }),
});

// Each row has a leftover, the source's settings, and why the leftover is kept, if it is.
const cases = [
  ["a source that does not prune keeps everything", entry(kinds.hostProfile, "a"), {}, /does not prune/],
  ["a source that prunes deletes a profile", entry(kinds.hostProfile, "a"), { prune: true }],
  ["a cluster must allow pruning itself", entry(kinds.cluster, "a"), { prune: true }, /allowPrune/],
  ["a cluster that allows it is deleted", entry(kinds.cluster, "a", { allowPrune: true }), { prune: true }],
  [
    "a provider is kept from a source that is not an admin",
    entry(kinds.provider, "a"),
    { prune: true },
    /installationAdmin/,
  ],
  [
    "the source's own project is always kept",
    entry(kinds.project, "a"),
    { prune: true, installationAdmin: true },
    /own project/,
  ],
];

for (const [name, leftover, spec, want] of cases) {
  test(name, () => {
    const reason = whyKept(leftover, kinds.gitSource.complete({ spec }));
    if (want) assert.match(reason, want);
    else assert.equal(reason, undefined);
  });
}

test("a resource is deleted before those that it refers to", () => {
  const owned = [entry(kinds.hostProfile, "kept"), entry(kinds.clusterClass, "class"), entry(kinds.cluster, "cluster")];
  const leftovers = leftoversAmong(owned, [entry(kinds.hostProfile, "kept")]);
  assert.deepEqual(
    leftovers.map(({ resource }) => resource.metadata.name),
    ["cluster", "class"],
  );
});
