import assert from "node:assert/strict";
import { test } from "node:test";
import { kinds } from "../../../libs/api/kinds.js";
import { deletionBatches, planDestroy } from "./plan-destroy.js";

function entry(kind, name, spec = {}, status = {}) {
  return { kind, resource: kind.complete({ metadata: { project: "default", name }, spec, status }) };
}

const provider = entry(kinds.provider, "lab");
const cluster = entry(kinds.cluster, "shop");
const volume = (used) => entry(kinds.volume, "data", { provider: "lab" }, { used }).resource;

const cases = [
  {
    name: "deletes a cluster before its class and its provider",
    declared: [provider, entry(kinds.clusterClass, "basic"), cluster],
    want: [["shop"], ["basic"], ["lab"]],
  },
  {
    name: "deletes sources first, and containers before clusters",
    declared: [
      cluster,
      entry(kinds.machine, "box", { container: { host: "shop-1" } }),
      entry(kinds.gitSource, "fleet"),
    ],
    want: [["fleet"], ["box"], ["shop"]],
  },
  {
    name: "keeps the provider of a volume that was used",
    declared: [provider, cluster],
    volumes: [volume(true)],
    want: [["shop"]],
  },
  {
    name: "does not keep a provider for a volume that was never used",
    declared: [provider, cluster],
    volumes: [volume(false)],
    want: [["shop"], ["lab"]],
  },
  {
    name: "with --delete-volumes, deletes volumes after their cluster and before their provider",
    declared: [provider, cluster],
    volumes: [volume(true)],
    deleteVolumes: true,
    want: [["shop"], ["data"], ["lab"]],
  },
];
for (const { name, declared, volumes = [], deleteVolumes, want } of cases) {
  test(name, () => {
    const batches = deletionBatches(planDestroy(declared, volumes, { deleteVolumes }));
    const names = batches.map((batch) => batch.map(({ resource }) => resource.metadata.name));
    assert.deepEqual(names, want);
  });
}
