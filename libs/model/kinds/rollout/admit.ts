import type { Rollout } from "../../../api/index.js";
import { classRevisionName, kinds, type Whole } from "../../../api/kinds.js";
import { durationMs, toDuration } from "../../../api/units.js";
import { quote } from "../../../base/text.js";
import { isAmount } from "../../cluster/amounts.js";
import { unlisted } from "../../kubernetes/upgrade-path.js";
import type { Field } from "../../manifest/field.js";
import { selects } from "../../rollout/targets.js";
import { admitVersion } from "../../rules/groups.js";
import { checkLabels } from "../../rules/metadata.js";
import { newestRevision } from "../../rules/newest-revision.js";
import { admitWindow } from "../../rules/window.js";
import type { World } from "../../rules/world.js";

const DEFAULT_DEADLINE_MS = 3_600_000;
const MAX_MS = 30 * 86_400_000;

function checkWidth(width: string, field: Field): void {
  const amount = Number.parseInt(width, 10);
  if (!isAmount(width) || amount === 0 || (width.endsWith("%") && amount > 100))
    field.report(`${quote(width)} is neither a number of clusters, from 1, nor a percentage from 1% to 100%`);
}

export function admitRollout({ spec }: Whole<Rollout>, field: Field): void {
  if (spec.selector === undefined) field.at("selector").report("is required; write {} to take every cluster");
  checkLabels(spec.selector?.matchLabels ?? {}, field.at("selector", "matchLabels"));

  if (spec.classRevision === "" && spec.version === "")
    field.report("names nothing to move to; set version, or class and classRevision");
  spec.version = admitVersion(spec.version, field.at("version"));
  if (!/^(|[1-9]\d{0,8})$/.test(spec.classRevision))
    field
      .at("classRevision")
      .report(`${quote(spec.classRevision)} is not a revision number; \`oakum get clusterclasses\` shows the newest`);
  if (spec.class !== "") field.at("class").refersTo(kinds.clusterClass, spec.class);
  else if (spec.classRevision !== "") field.at("class").report("is required with classRevision; name the ClusterClass");

  if (spec.width.length === 0) spec.width = ["1"];
  for (const [position, width] of spec.width.entries()) checkWidth(width, field.at("width", position));
  spec.deadline ??= toDuration(DEFAULT_DEADLINE_MS);
  const soakMs = durationMs(spec.soak);
  const deadlineMs = durationMs(spec.deadline);
  if (soakMs < 0 || soakMs > MAX_MS) field.at("soak").report("must be between 0s and 30d");
  if (deadlineMs < 1_000 || deadlineMs > MAX_MS) field.at("deadline").report("must be between 1s and 30d");
  if (spec.window) admitWindow(spec.window, field.at("window"));
}

async function checkRevision(
  { metadata: { project }, spec }: Whole<Rollout>,
  field: Field,
  world: World,
): Promise<void> {
  const clusterClass = await world.find(kinds.clusterClass, project, spec.class);
  if (clusterClass === undefined) return;
  const newest = await newestRevision(world, clusterClass);
  const classSpec =
    spec.classRevision === String(newest)
      ? clusterClass
      : await world.find(kinds.clusterClassRevision, project, classRevisionName(spec.class, spec.classRevision));
  if (classSpec === undefined) {
    field
      .at("classRevision")
      .report(`ClusterClass ${spec.class} has no revision ${spec.classRevision}; its newest is ${newest}`);
    return;
  }
  const problem = spec.version && unlisted(spec.version, classSpec.spec.versions);
  if (problem) field.at("version").report(problem);
}

/** Checks it against what is stored. Returns warnings. Each cluster's edit is admitted when its wave starts. */
export async function checkRollout(rollout: Whole<Rollout>, field: Field, world: World): Promise<string[]> {
  if (!world.hasServer) return [];
  const { project, name } = rollout.metadata;
  if (rollout.spec.classRevision !== "") await checkRevision(rollout, field, world);
  const stored = new Map((await world.allStored(kinds.cluster, project)).map((each) => [each.metadata.name, each]));
  const clusters = (await world.names(kinds.cluster, project)).flatMap(
    (each) => world.given(kinds.cluster, project, each) ?? stored.get(each) ?? [],
  );
  if (clusters.some((cluster) => selects(rollout.spec, cluster))) return [];
  return [`Rollout ${name} selects no cluster; compare its selector and class with the clusters' labels and classes`];
}
