import type { Cluster, ClusterClass } from "../../../api/index.js";
import { classRevisionName, kinds, type Whole } from "../../../api/kinds.js";
import { Blueprint, LATEST } from "../../cluster/blueprint.js";
import { Pacer } from "../../cluster/cost.js";
import { loadEnginesFor } from "../../cluster/engines.js";
import type { Field } from "../../manifest/field.js";
import { isAdvancing } from "../../rollout/phases.js";
import { selects } from "../../rollout/targets.js";
import { newestRevision } from "../../rules/newest-revision.js";
import { keepRolloutValues } from "../../rules/rollout-values.js";
import { runningCluster } from "../../rules/running-cluster.js";
import type { World } from "../../rules/world.js";
import { checkCost } from "./cost.js";
import { checkMerged } from "./merged-cluster.js";

/** Whether a Rollout will take the cluster to this revision, so that nobody need be told to. */
async function isOnItsWay(cluster: Whole<Cluster>, revision: number, world: World): Promise<boolean> {
  const { project } = cluster.metadata;
  const stored = await world.allStored(kinds.rollout, project);
  return (await world.names(kinds.rollout, project)).some((name) => {
    const rollout =
      world.given(kinds.rollout, project, name) ??
      stored.find((each) => each.metadata.name === name && isAdvancing(each.status));
    return rollout?.spec.classRevision === String(revision) && selects(rollout.spec, cluster);
  });
}

async function behindWarning(cluster: Whole<Cluster>, newest: number, world: World): Promise<string[]> {
  const { metadata, spec } = cluster;
  if (spec.classRevision === LATEST || Number(spec.classRevision) >= newest) return [];
  if (await isOnItsWay(cluster, newest, world)) return [];
  return [
    `Cluster ${metadata.name} stays on revision ${spec.classRevision} of ClusterClass ${spec.class}; ` +
      `to move it, set its classRevision to ${newest} or latest`,
  ];
}

/** Fills in what an unset field keeps, and checks the cluster against its class's revision. Returns warnings. */
export async function bindCluster(cluster: Whole<Cluster>, field: Field, world: World): Promise<string[]> {
  const { metadata, spec } = cluster;
  const { project } = metadata;
  const clusterClass = await world.find(kinds.clusterClass, project, spec.class);
  if (clusterClass === undefined) return [];
  const newest = await newestRevision(world, clusterClass);
  const running = await runningCluster(cluster, world);
  const before = running?.cluster.spec;

  const kept = keepRolloutValues(cluster, before);
  if (world.hasServer) spec.paused = (spec.paused ?? before?.paused) || undefined;
  if (spec.classRevision === "" && world.hasServer) {
    const followed = (await world.stored(kinds.clusterClass, project, spec.class))?.metadata.generation;
    if (before?.class !== spec.class) spec.classRevision = String(newest);
    else spec.classRevision = before.classRevision === LATEST ? String(followed) : before.classRevision;
  }
  const provisioner = before && (await world.stored(kinds.clusterClass, project, before.class))?.spec.provisioner;
  if (provisioner && provisioner !== clusterClass.spec.provisioner && before.class !== spec.class) {
    field
      .at("class")
      .report(
        `has the provisioner ${clusterClass.spec.provisioner}, and the cluster was built with ${provisioner}; make a new cluster`,
      );
    return [];
  }

  let classSpec = clusterClass.spec;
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
    classSpec = revision.spec;
    named = `the cluster is on revision ${spec.classRevision} of ${named} (set classRevision to move it), which`;
  }
  await loadEnginesFor(classSpec);
  const blueprint = new Blueprint(cluster, classSpec);
  if (!(await checkCost(blueprint, running, field, world))) return [];
  const warnings = await checkMerged(
    blueprint,
    running,
    { name: named, isOld: classSpec !== clusterClass.spec },
    field,
    world,
  );
  return [...kept, ...warnings, ...(world.hasServer ? await behindWarning(cluster, newest, world) : [])];
}

/** Checks an edited class against its stored clusters that are not part of the apply. Returns warnings. */
export async function checkFollowers(clusterClass: Whole<ClusterClass>, field: Field, world: World): Promise<string[]> {
  const { project, name } = clusterClass.metadata;
  const provisioner = (await world.stored(kinds.clusterClass, project, name))?.spec.provisioner;
  if (provisioner && provisioner !== clusterClass.spec.provisioner) {
    field.at("provisioner").report(`cannot be changed from ${provisioner}; declare another ClusterClass`);
    return [];
  }
  const newest = await newestRevision(world, clusterClass);
  const warnings: string[] = [];
  const pacer = new Pacer();
  for (const cluster of await world.allStored(kinds.cluster, project)) {
    const { metadata, spec } = cluster;
    if (spec.class !== name || metadata.deletingSince || world.given(kinds.cluster, project, metadata.name)) continue;
    warnings.push(...(await behindWarning(cluster, newest, world)));
    if (spec.classRevision !== LATEST) continue;
    const place = field.quoting(`Cluster ${metadata.name} follows this class, and would break at `);
    const blueprint = new Blueprint(cluster, clusterClass.spec);
    const running = await runningCluster(cluster, world);
    if (await checkCost(blueprint, running, place, world))
      warnings.push(...(await checkMerged(blueprint, running, { name: "the class", isOld: false }, place, world)));
    await pacer.giveWay();
  }
  return warnings;
}
