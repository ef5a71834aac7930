import type { Rollout, RolloutSpec } from "../../../api/index.js";
import { classRevisionName, kinds, type Whole } from "../../../api/kinds.js";
import { DAY_MS, HOUR_MS, isDurationWithin, SECOND_MS, toDuration } from "../../../api/units.js";
import { quote } from "../../../base/text.js";
import { isAmount } from "../../cluster/amounts.js";
import { unlisted } from "../../kubernetes/upgrade-path.js";
import type { Field } from "../../manifest/field.js";
import { selects } from "../../rollout/targets.js";
import { admitVersion } from "../../rules/groups.js";
import { checkLabels } from "../../rules/metadata.js";
import { newestRevision } from "../../rules/newest-revision.js";
import { admitWindow } from "../../rules/window.js";
import type { AdmissionWorld } from "../../rules/world.js";

const DEFAULT_DEADLINE_MS = HOUR_MS;
const MAX_DURATION_MS = 30 * DAY_MS;

function admitTarget(spec: RolloutSpec, field: Field): void {
  const { classRevision } = spec;
  if (classRevision === "" && spec.version === "") {
    field.report("names nothing to move to; set version, or class and classRevision");
  }
  spec.version = admitVersion(spec.version, field.at("version"));

  if (classRevision !== "" && !/^[1-9]\d{0,8}$/.test(classRevision)) {
    const remedy = "`oakum get clusterclasses` shows the newest";
    field.at("classRevision").report(`${quote(classRevision)} is not a revision number; ${remedy}`);
  }
  if (spec.class !== "") field.at("class").refersTo(kinds.clusterClass, spec.class);
  else if (classRevision !== "") field.at("class").report("is required with classRevision; name the ClusterClass");
}

function checkWidth(width: string, field: Field): void {
  const amount = Number.parseInt(width, 10);
  if (!isAmount(width) || amount === 0 || (width.endsWith("%") && amount > 100)) {
    field.report(`${quote(width)} is neither a number of clusters, from 1, nor a percentage from 1% to 100%`);
  }
}

export function admitRollout({ spec }: Whole<Rollout>, field: Field): void {
  if (spec.selector === undefined) field.at("selector").report("is required; write {} to take every cluster");
  checkLabels(spec.selector?.matchLabels ?? {}, field.at("selector", "matchLabels"));
  admitTarget(spec, field);

  if (spec.width.length === 0) spec.width = ["1"];
  for (const [index, width] of spec.width.entries()) checkWidth(width, field.at("width", index));

  spec.deadline ??= toDuration(DEFAULT_DEADLINE_MS);
  if (!isDurationWithin(spec.soak, 0, MAX_DURATION_MS)) field.at("soak").report("must be between 0s and 30d");
  if (!isDurationWithin(spec.deadline, SECOND_MS, MAX_DURATION_MS)) {
    field.at("deadline").report("must be between 1s and 30d");
  }
  if (spec.window) admitWindow(spec.window, field.at("window"));
}

async function checkRevision({ metadata, spec }: Whole<Rollout>, field: Field, world: AdmissionWorld): Promise<void> {
  const clusterClass = await world.find(kinds.clusterClass, metadata.project, spec.class);
  if (clusterClass === undefined) return;

  // The newest revision may be made by this same apply, and so not be stored yet.
  const newest = await newestRevision(world, clusterClass);
  const revisionName = classRevisionName(spec.class, spec.classRevision);
  const revision =
    spec.classRevision === String(newest)
      ? clusterClass
      : await world.find(kinds.clusterClassRevision, metadata.project, revisionName);
  if (revision === undefined) {
    const message = `ClusterClass ${spec.class} has no revision ${spec.classRevision}; its newest is ${newest}`;
    field.at("classRevision").report(message);
    return;
  }

  const problem = spec.version && unlisted(spec.version, revision.spec.versions);
  if (problem) field.at("version").report(problem);
}

async function selectsAnyCluster(
  { metadata: { project }, spec }: Whole<Rollout>,
  world: AdmissionWorld,
): Promise<boolean> {
  const stored = await world.allStored(kinds.cluster, project);
  const storedByName = new Map(stored.map((cluster) => [cluster.metadata.name, cluster]));
  const names = await world.names(kinds.cluster, project);
  return names.some((name) => {
    const cluster = world.given(kinds.cluster, project, name) ?? storedByName.get(name);
    return cluster !== undefined && selects(spec, cluster);
  });
}

/** Checks a Rollout against what is stored. The edit of each cluster is admitted later, when its wave starts. */
export async function checkRollout(rollout: Whole<Rollout>, root: Field, world: AdmissionWorld): Promise<void> {
  if (!world.hasServer) return;
  if (rollout.spec.classRevision !== "") await checkRevision(rollout, root.at("spec"), world);
  if (!(await selectsAnyCluster(rollout, world))) {
    const remedy = "compare its selector and class with the clusters' labels and classes";
    world.warnings.push(`Rollout ${rollout.metadata.name} selects no cluster; ${remedy}`);
  }
}
