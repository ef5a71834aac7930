import { isDeepStrictEqual } from "node:util";
import type { Cluster, ClusterClass } from "../api/index.js";
import { classRevisionName, kinds, type Whole } from "../api/kinds.js";
import type { Field } from "./field.js";
import { groupsWithoutClass, LATEST } from "./rules/cluster.js";
import type { World } from "./world.js";

/** The number that the class's newest revision will have after the apply. */
async function newestRevision(world: World, { metadata, spec }: Whole<ClusterClass>): Promise<number> {
  const stored = await world.stored(kinds.clusterClass, metadata.project, metadata.name);
  if (stored === undefined) return 1;
  return stored.metadata.generation + (isDeepStrictEqual(stored.spec, spec) ? 0 : 1);
}

function behindWarning({ metadata, spec }: Whole<Cluster>, newest: number): string[] {
  if (spec.classRevision === LATEST || Number(spec.classRevision) >= newest) return [];
  return [
    `Cluster ${metadata.name} stays on revision ${spec.classRevision} of ClusterClass ${spec.class}; ` +
      `to move it, set its classRevision to ${newest} or latest`,
  ];
}

/** Fills in an unset `classRevision` and checks the cluster against that revision. Returns warnings. */
export async function bindCluster(cluster: Whole<Cluster>, field: Field, world: World): Promise<string[]> {
  const { metadata, spec } = cluster;
  const { project } = metadata;
  const clusterClass = await world.find(kinds.clusterClass, project, spec.class);
  if (clusterClass === undefined) return [];
  const newest = await newestRevision(world, clusterClass);

  if (spec.classRevision === "" && world.hasServer) {
    const before = (await world.stored(kinds.cluster, project, metadata.name))?.spec;
    const followed = (await world.stored(kinds.clusterClass, project, spec.class))?.metadata.generation;
    if (before?.class !== spec.class) spec.classRevision = String(newest);
    else spec.classRevision = before.classRevision === LATEST ? String(followed) : before.classRevision;
  }

  let pattern = clusterClass.spec;
  let named = `ClusterClass ${spec.class}`;
  if (world.hasServer && spec.classRevision !== LATEST && Number(spec.classRevision) !== newest) {
    const revision = await world.find(
      kinds.clusterClassRevision,
      project,
      classRevisionName(spec.class, spec.classRevision),
    );
    if (revision === undefined) {
      field.at("classRevision").report(`${named} has no revision ${spec.classRevision}; its newest is ${newest}`);
      return [];
    }
    pattern = revision.spec;
    named = `the cluster is on revision ${spec.classRevision} of ${named} (set classRevision to move it), which`;
    // An old revision does not keep what it names from being deleted.
    const inUse = new Set(spec.workers?.deployments.map((group) => group.class));
    for (const { machine, profiles } of pattern.workers?.deployments.filter(({ name }) => inUse.has(name)) ?? []) {
      field.at("classRevision").refersTo(kinds.provider, machine?.provider ?? "");
      for (const profile of profiles) field.at("classRevision").refersTo(kinds.hostProfile, profile);
    }
  }
  for (const { position, message } of groupsWithoutClass(cluster, pattern)) {
    field.at("workers", "deployments", position, "class").report(`${named} ${message}`);
  }
  return world.hasServer ? behindWarning(cluster, newest) : [];
}

/** Checks an edited class against its stored clusters that are not part of the apply. Returns warnings. */
export async function checkFollowers(clusterClass: Whole<ClusterClass>, field: Field, world: World): Promise<string[]> {
  const { project, name } = clusterClass.metadata;
  const newest = await newestRevision(world, clusterClass);
  const warnings: string[] = [];
  for (const cluster of await world.allStored(kinds.cluster, project)) {
    const { metadata, spec } = cluster;
    if (spec.class !== name || metadata.deletingSince || world.given(kinds.cluster, project, metadata.name)) continue;
    warnings.push(...behindWarning(cluster, newest));
    for (const { message } of spec.classRevision === LATEST ? groupsWithoutClass(cluster, clusterClass.spec) : []) {
      field.at("workers", "deployments").report(`Cluster ${metadata.name} follows this class, which then ${message}`);
    }
  }
  return warnings;
}
