// Decides which clusters a rollout takes, and what it would set on each.
import type { Cluster, ClusterSpec, RolloutSpec, RolloutTarget, RolloutValues } from "../../api/index.js";
import type { Whole } from "../../api/kinds.js";
import { hasLabels } from "../../api/labels.js";
import { LATEST } from "../cluster/blueprint.js";
import { isBehind } from "../kubernetes/versions.js";

/** The fields of a cluster that a rollout can set. */
export const MOVED_FIELDS = ["classRevision", "version"] as const;
export type MovedFieldName = (typeof MOVED_FIELDS)[number];

/** Lists the fields that have a value. */
export const fieldsIn = (values: RolloutValues | undefined): MovedFieldName[] =>
  MOVED_FIELDS.filter((field) => values?.[field]);

export function valuesBy(read: (field: MovedFieldName) => string): RolloutValues {
  return { classRevision: read("classRevision"), version: read("version") };
}

export function selects(rollout: RolloutSpec, { metadata, spec }: Whole<Cluster>): boolean {
  return (
    metadata.deletingSince === undefined &&
    (rollout.class === "" || rollout.class === spec.class) &&
    hasLabels(metadata.labels, rollout.selector?.matchLabels ?? {})
  );
}

function reasonToSkip(field: MovedFieldName, current: string, wanted: string): string | undefined {
  if (field === "classRevision") {
    if (current === LATEST) return "it follows its class's latest revision";
    return current === wanted ? `it is on revision ${current} already` : undefined;
  }
  if (current === "") return "it runs no Kubernetes";
  return isBehind(current, wanted) ? undefined : `it is on ${current} already`;
}

/** Returns those of the target's values that the cluster still needs. The others are empty. */
export function valuesToSet(target: RolloutValues, spec: ClusterSpec): RolloutValues {
  return valuesBy((field) => (target[field] && !reasonToSkip(field, spec[field], target[field]) ? target[field] : ""));
}

export function reasonsToSkip(target: RolloutValues, spec: ClusterSpec): string[] {
  return fieldsIn(target).flatMap((field) => reasonToSkip(field, spec[field], target[field]) ?? []);
}

export function describeMove(from: RolloutValues, to: RolloutValues): string {
  return fieldsIn(to)
    .map((field) => `${field} ${from[field]} → ${to[field]}`)
    .join(", ");
}

export function describeTarget(target: RolloutTarget): string {
  const revision = target.classRevision && `${target.class} revision ${target.classRevision}`;
  return [revision, target.version].filter(Boolean).join(", ");
}
