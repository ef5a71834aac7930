// Which clusters a rollout takes, and what it would set on each.
import type { Cluster, ClusterSpec, RolloutSpec, RolloutTarget, RolloutValues } from "../../api/index.js";
import type { Whole } from "../../api/kinds.js";
import { hasLabels } from "../../api/labels.js";
import { LATEST } from "../cluster/blueprint.js";
import { isBehind } from "../kubernetes/versions.js";

export const MOVED_FIELDS = ["classRevision", "version"] as const;
export type MovedFieldName = (typeof MOVED_FIELDS)[number];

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

function reasonToLeave(field: MovedFieldName, has: string, wanted: string): string | undefined {
  if (field === "classRevision") {
    if (has === LATEST) return "it follows its class's latest revision";
    return has === wanted ? `it is on revision ${has} already` : undefined;
  }
  if (has === "") return "it runs no Kubernetes";
  return isBehind(has, wanted) ? undefined : `it is on ${has} already`;
}

export function valuesToSet(target: RolloutValues, spec: ClusterSpec): RolloutValues {
  return valuesBy((field) => (target[field] && !reasonToLeave(field, spec[field], target[field]) ? target[field] : ""));
}

export function reasonsToSkip(target: RolloutValues, spec: ClusterSpec): string[] {
  return fieldsIn(target).flatMap((field) => reasonToLeave(field, spec[field], target[field]) ?? []);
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
