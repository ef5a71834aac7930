// Chooses the revision of its class that a cluster is on, and checks the two against each other when either is edited.
import type { Cluster, ClusterClass, ClusterClassSpec, ClusterSpec } from "../../../api/index.js";
import { classRevisionName, kinds, type Whole } from "../../../api/kinds.js";
import { Blueprint, LATEST, wantedRevision } from "../../cluster/blueprint.js";
import { Pacer } from "../../cluster/cost.js";
import { loadEnginesFor } from "../../cluster/engines.js";
import type { Field } from "../../manifest/field.js";
import { isAdvancing } from "../../rollout/phases.js";
import { selects } from "../../rollout/targets.js";
import { newestRevision } from "../../rules/newest-revision.js";
import { keepRolloutValues } from "../../rules/rollout-values.js";
import { runningCluster } from "../../rules/running-cluster.js";
import type { AdmissionWorld } from "../../rules/world.js";
import { checkCost } from "./cost.js";
import { checkMerged } from "./merged-cluster.js";

/** Whether a Rollout will move the cluster to this revision, so that the user need not be told to. */
async function isRollingOutTo(cluster: Whole<Cluster>, revision: number, world: AdmissionWorld): Promise<boolean> {
  const { project } = cluster.metadata;
  const advancing = (await world.allStored(kinds.rollout, project)).filter(({ status }) => isAdvancing(status));
  const names = await world.names(kinds.rollout, project);
  return names.some((name) => {
    const rollout = world.given(kinds.rollout, project, name) ?? advancing.find((each) => each.metadata.name === name);
    return rollout?.spec.classRevision === String(revision) && selects(rollout.spec, cluster);
  });
}

async function warnIfBehind(cluster: Whole<Cluster>, newest: number, world: AdmissionWorld): Promise<void> {
  const { metadata, spec } = cluster;
  if (spec.classRevision === LATEST || Number(spec.classRevision) >= newest) return;
  if (await isRollingOutTo(cluster, newest, world)) return;
  world.warnings.push(
    `Cluster ${metadata.name} stays on revision ${spec.classRevision} of ClusterClass ${spec.class}; ` +
      `to move it, set its classRevision to ${newest} or latest`,
  );
}

/**
 * A cluster that names no revision stays on the one that it has. A new one, or one of another class, gets the newest.
 */
async function defaultRevision(
  { metadata, spec }: Whole<Cluster>,
  stored: ClusterSpec | undefined,
  newest: number,
  world: AdmissionWorld,
): Promise<string> {
  if (stored?.class !== spec.class) return String(newest);
  if (stored.classRevision !== LATEST) return stored.classRevision;
  const storedClass = await world.stored(kinds.clusterClass, metadata.project, spec.class);
  return String(storedClass?.metadata.generation);
}

/** Returns why the cluster cannot move from its stored class to this one, if it cannot. */
async function findClassChangeProblem(
  stored: ClusterSpec | undefined,
  { metadata, spec }: Whole<ClusterClass>,
  world: AdmissionWorld,
): Promise<string | undefined> {
  if (stored === undefined || stored.class === metadata.name) return undefined;
  const oldProvisioner = (await world.stored(kinds.clusterClass, metadata.project, stored.class))?.spec.provisioner;
  if (!oldProvisioner || oldProvisioner === spec.provisioner) return undefined;
  return `has the provisioner ${spec.provisioner}, and the cluster was built with ${oldProvisioner}; make a new cluster`;
}

async function findRevision(
  { metadata, spec }: Whole<Cluster>,
  world: AdmissionWorld,
): Promise<ClusterClassSpec | undefined> {
  const name = classRevisionName(spec.class, spec.classRevision);
  return (await world.find(kinds.clusterClassRevision, metadata.project, name))?.spec;
}

/** Fills in the fields that keep their stored values when they are unset, and checks the cluster against its class. */
export async function bindCluster(cluster: Whole<Cluster>, field: Field, world: AdmissionWorld): Promise<void> {
  const { metadata, spec } = cluster;
  const clusterClass = await world.find(kinds.clusterClass, metadata.project, spec.class);
  if (clusterClass === undefined) return;
  const newest = await newestRevision(world, clusterClass);
  const running = await runningCluster(cluster, world);
  const stored = running?.cluster.spec;

  const rolloutWarnings = keepRolloutValues(cluster, stored);
  if (world.hasServer) {
    spec.paused = (spec.paused ?? stored?.paused) || undefined;
    spec.classRevision ||= await defaultRevision(cluster, stored, newest, world);
  }

  const classChangeProblem = await findClassChangeProblem(stored, clusterClass, world);
  if (classChangeProblem) {
    field.at("class").report(classChangeProblem);
    return;
  }

  let className = `ClusterClass ${spec.class}`;
  const isOldRevision = world.hasServer && wantedRevision(cluster, newest) !== newest;
  const classSpec = isOldRevision ? await findRevision(cluster, world) : clusterClass.spec;
  if (classSpec === undefined) {
    field.at("classRevision").report(`${className} has no revision ${spec.classRevision}; its newest is ${newest}`);
    return;
  }
  if (isOldRevision) {
    className = `the cluster is on revision ${spec.classRevision} of ${className} (set classRevision to move it), which`;
  }

  await loadEnginesFor(classSpec);
  const blueprint = new Blueprint(cluster, classSpec);
  if (!(await checkCost(blueprint, running, field, world))) return;
  const warnings = await checkMerged({ blueprint, running, className, isOldRevision, field, world });
  world.warnings.push(...rolloutWarnings, ...warnings);
  if (world.hasServer) await warnIfBehind(cluster, newest, world);
}

async function checkFollower(
  cluster: Whole<Cluster>,
  classSpec: ClusterClassSpec,
  classField: Field,
  world: AdmissionWorld,
): Promise<void> {
  const field = classField.quoting(`Cluster ${cluster.metadata.name} follows this class, and would break at `);
  const blueprint = new Blueprint(cluster, classSpec);
  const running = await runningCluster(cluster, world);
  if (!(await checkCost(blueprint, running, field, world))) return;
  const warnings = await checkMerged({
    blueprint,
    running,
    className: "the class",
    isOldRevision: false,
    field,
    world,
  });
  world.warnings.push(...warnings);
}

/** Checks an edited class against those of its stored clusters that are not part of the apply. */
export async function checkFollowers(
  clusterClass: Whole<ClusterClass>,
  root: Field,
  world: AdmissionWorld,
): Promise<void> {
  const { project, name } = clusterClass.metadata;
  const field = root.at("spec");
  const oldProvisioner = (await world.stored(kinds.clusterClass, project, name))?.spec.provisioner;
  if (oldProvisioner && oldProvisioner !== clusterClass.spec.provisioner) {
    field.at("provisioner").report(`cannot be changed from ${oldProvisioner}; declare another ClusterClass`);
    return;
  }

  const newest = await newestRevision(world, clusterClass);
  const pacer = new Pacer();
  for (const cluster of await world.allStored(kinds.cluster, project)) {
    const { metadata, spec } = cluster;
    if (spec.class !== name || metadata.deletingSince || world.given(kinds.cluster, project, metadata.name)) continue;
    if (spec.classRevision === LATEST) {
      await checkFollower(cluster, clusterClass.spec, field, world);
      await pacer.giveWay();
    } else {
      await warnIfBehind(cluster, newest, world);
    }
  }
}
