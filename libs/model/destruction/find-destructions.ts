// Finds the clusters that an admitted apply edits, directly or through their class, and what that destroys in each.
import { deepEqual } from "fast-equals";
import type { Cluster, ClusterClassSpec, Destruction } from "../../api/index.js";
import { classRevisionName, type Entry, isKind, kinds, type Whole } from "../../api/kinds.js";
import { CLUSTER_LABEL, groupOf } from "../../api/labels.js";
import { groupBy } from "../../base/order.js";
import { Blueprint, LATEST } from "../cluster/blueprint.js";
import { loadEnginesFor } from "../cluster/engines.js";
import { capabilitiesOf } from "../providers/index.js";
import { newestRevision } from "../rules/newest-revision.js";
import { runningCluster } from "../rules/running-cluster.js";
import type { AdmissionWorld } from "../rules/world.js";
import { planDestructions, type RunningGroup } from "./plan-destructions.js";

/** What an edit destroys in one cluster. `cluster` is as the edit leaves it. */
export type Losses = Readonly<{ cluster: Whole<Cluster>; destructions: readonly Destruction[] }>;

async function storedClassSpecOf(
  { metadata, spec }: Whole<Cluster>,
  world: AdmissionWorld,
): Promise<ClusterClassSpec | undefined> {
  const { project } = metadata;
  if (spec.classRevision === LATEST) return (await world.stored(kinds.clusterClass, project, spec.class))?.spec;
  const revisionName = classRevisionName(spec.class, spec.classRevision);
  return (await world.stored(kinds.clusterClassRevision, project, revisionName))?.spec;
}

/** Returns the revision of its class that a cluster is on once the apply is stored. */
async function classSpecAfterApply(
  cluster: Whole<Cluster>,
  world: AdmissionWorld,
): Promise<ClusterClassSpec | undefined> {
  const { class: name, classRevision } = cluster.spec;
  const given = world.given(kinds.clusterClass, cluster.metadata.project, name);
  if (given && (classRevision === LATEST || Number(classRevision) === (await newestRevision(world, given)))) {
    return given.spec;
  }
  return storedClassSpecOf(cluster, world);
}

async function runningGroupsOf(cluster: Whole<Cluster>, world: AdmissionWorld): Promise<RunningGroup[]> {
  const { project, name } = cluster.metadata;
  const living = (await world.allStored(kinds.machine, project)).filter(
    ({ metadata }) => metadata.labels[CLUSTER_LABEL] === name && !metadata.deletingSince,
  );
  const machinesByGroup = groupBy(living, groupOf);

  const groups: RunningGroup[] = [];
  for (const [group, { record }] of (await runningCluster(cluster, world))?.groups ?? []) {
    const provider = await world.stored(kinds.provider, project, record.spec.template?.provider ?? "");
    const { usesExistingHosts } = capabilitiesOf(provider?.spec);
    // Only a static group chooses its hosts by their labels.
    const hosts = usesExistingHosts ? await world.allStored(kinds.host, project) : [];
    const hostsByName = new Map(hosts.map((host) => [host.metadata.name, host]));
    groups.push({
      name: group,
      record,
      usesExistingHosts,
      machines: machinesByGroup.get(group) ?? [],
      hostOf: ({ metadata }) => hostsByName.get(metadata.name),
    });
  }
  return groups;
}

/**
 * Returns what is destroyed if a cluster goes from `before` to `after`. Both use their classes as the apply leaves
 * them, unless `earlierClassSpec` is given for `before`.
 */
export async function lossesBetween(
  before: Whole<Cluster>,
  after: Whole<Cluster>,
  world: AdmissionWorld,
  earlierClassSpec?: ClusterClassSpec,
): Promise<Losses> {
  const oldClassSpec = earlierClassSpec ?? (await classSpecAfterApply(before, world));
  const newClassSpec = await classSpecAfterApply(after, world);

  // Patches can read the uid, which a manifest does not have.
  const cluster = { ...after, metadata: { ...after.metadata, uid: before.metadata.uid } };
  const inputsOf = ({ metadata, spec }: Whole<Cluster>): unknown => [metadata.labels, metadata.annotations, spec];
  const isUnchanged = deepEqual([inputsOf(before), oldClassSpec], [inputsOf(after), newClassSpec]);
  if (oldClassSpec === undefined || newClassSpec === undefined || isUnchanged) return { cluster, destructions: [] };

  const groups = await runningGroupsOf(after, world);
  await loadEnginesFor(oldClassSpec);
  await loadEnginesFor(newClassSpec);
  const destructions = planDestructions(
    new Blueprint(before, oldClassSpec),
    new Blueprint(cluster, newClassSpec),
    groups,
  );
  return { cluster, destructions };
}

/** Lists the stored clusters that follow the latest revision of a class, and are not part of the apply. */
async function followersOf({ resource: { metadata } }: Entry, world: AdmissionWorld): Promise<Whole<Cluster>[]> {
  const { project, name } = metadata;
  return (await world.allStored(kinds.cluster, project)).filter(
    (cluster) =>
      cluster.spec.class === name &&
      cluster.spec.classRevision === LATEST &&
      !cluster.metadata.deletingSince &&
      !world.given(kinds.cluster, project, cluster.metadata.name),
  );
}

/** Finds what an apply destroys. `entries` and `world` must be those of an admission that found no problem. */
export async function findLosses(entries: readonly Entry[], world: AdmissionWorld): Promise<Losses[]> {
  const edited: Whole<Cluster>[] = [];
  for (const entry of entries) {
    if (isKind(entry, kinds.cluster)) edited.push(entry.resource);
    if (isKind(entry, kinds.clusterClass)) edited.push(...(await followersOf(entry, world)));
  }

  const found: Losses[] = [];
  for (const after of edited) {
    const { project, name } = after.metadata;
    const before = await world.stored(kinds.cluster, project, name);
    if (before === undefined) continue;
    const losses = await lossesBetween(before, after, world, await storedClassSpecOf(before, world));
    if (losses.destructions.length === 0) continue;
    // This makes the transaction rely on the cluster, so that it fails if a follower gets deletionProtection meanwhile.
    await world.find(kinds.cluster, project, name);
    found.push(losses);
  }
  return found;
}
