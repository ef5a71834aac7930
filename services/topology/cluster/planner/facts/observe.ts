import { kinds, referenceTo } from "../../../../../libs/api/kinds.js";
import { groupOf } from "../../../../../libs/api/labels.js";
import { Blueprint, KIND_OF_LIST } from "../../../../../libs/model/cluster/blueprint.js";
import type { Facts, GroupFacts } from "./facts.js";
import { observeGroup } from "./observe-group.js";
import type { ClusterSnapshot } from "./snapshot.js";
import { indexSnapshot, type SnapshotIndex } from "./snapshot-index.js";

/** The groups in the cluster's spec come first, and then those that are still stored though it no longer has them. */
function observeGroups(index: SnapshotIndex, blueprint: Blueprint): GroupFacts[] {
  const stored = new Map(index.snapshot.groups.map((entry) => [groupOf(entry.resource), entry]));
  const wantedGroups = blueprint.groups.map((wanted) => {
    const entry = stored.get(wanted.name);
    const kind = entry?.kind ?? KIND_OF_LIST[wanted.list];
    return observeGroup(index, blueprint, { name: wanted.name, kind, wanted, record: entry?.resource });
  });

  const wantedNames = new Set(blueprint.groups.map(({ name }) => name));
  const unwantedGroups = [...stored]
    .filter(([name]) => !wantedNames.has(name))
    .map(([name, { kind, resource }]) =>
      observeGroup(index, blueprint, { name, kind, wanted: undefined, record: resource }),
    );
  return [...wantedGroups, ...unwantedGroups];
}

/** Reads stored resources into the facts that the planner decides on. */
export function observe(snapshot: ClusterSnapshot, nowMs: number): Facts {
  const { cluster, classSpec, infrastructure } = snapshot;
  const blueprint = new Blueprint(cluster, classSpec);
  const index = indexSnapshot(snapshot, nowMs);
  const groups = observeGroups(index, blueprint);
  const members = groups.flatMap((group) => group.members);
  const controlPlane = groups.find(({ isControlPlane }) => isControlPlane);
  const initializedAt = controlPlane?.record?.status.initializedAt;
  return {
    snapshot,
    nowMs,
    cluster,
    reference: referenceTo(kinds.cluster, cluster),
    blueprint,
    infrastructure,
    isKubernetes: index.isKubernetes,
    view: index.view,
    initializedAt,
    kubeadmVersion: initializedAt ? index.view?.version : controlPlane?.record?.spec.version,
    groups,
    controlPlane,
    members,
    memberNamed: new Map(members.map((member) => [member.name, member])),
    operationNamed: new Map(snapshot.operations.map((operation) => [operation.metadata.name, operation])),
  };
}
