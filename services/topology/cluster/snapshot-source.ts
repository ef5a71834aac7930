// Gathers one cluster's snapshot, from the controller's cache or from the made-up world of `oakum plan`.
import type { Host } from "../../../libs/api/index.js";
import {
  type AnyResource,
  classRevisionName,
  groupKinds,
  type Kind,
  kinds,
  type Whole,
} from "../../../libs/api/kinds.js";
import { wantedRevision } from "../../../libs/model/cluster/blueprint.js";
import { capabilitiesOf } from "../../../libs/model/providers/index.js";
import type { ClusterSnapshot } from "./planner/facts/snapshot.js";

/** The kinds whose resources carry the label of the cluster that they are part of. */
export const CLUSTER_PARTS: readonly Kind[] = [
  ...groupKinds,
  kinds.machineSet,
  kinds.machine,
  kinds.host,
  kinds.operation,
  kinds.clusterInfrastructure,
  kinds.clusterMembership,
  kinds.disruptionBudget,
];

/** All the kinds that a snapshot is read from. */
export const TOPOLOGY_KINDS: readonly Kind[] = [
  kinds.cluster,
  kinds.clusterClass,
  kinds.clusterClassRevision,
  kinds.hook,
  kinds.provider,
  kinds.secret,
  ...CLUSTER_PARTS,
];

/** The resources of one project. */
export type ProjectReader = Readonly<{
  get<T extends AnyResource>(kind: Kind<T>, name: string): T | undefined;
  partsOf<T extends AnyResource>(kind: Kind<T>, clusterName: string): readonly T[];
  unusedHosts(): readonly Whole<Host>[];
}>;

/** What a snapshot has besides stored resources. */
type Unstored = Pick<ClusterSnapshot, "hookReplyTo" | "outputOf" | "serviceFailure">;

/** Reads a cluster's snapshot. Returns undefined if the cluster, or the revision of its class, is missing. */
export function readSnapshot(project: ProjectReader, name: string, unstored: Unstored): ClusterSnapshot | undefined {
  const cluster = project.get(kinds.cluster, name);
  if (cluster === undefined) return undefined;
  const className = cluster.spec.class;
  const classRevision = wantedRevision(cluster, project.get(kinds.clusterClass, className)?.metadata.generation ?? 0);
  const classSpec = project.get(kinds.clusterClassRevision, classRevisionName(className, classRevision))?.spec;
  if (classSpec === undefined) return undefined;

  return {
    ...unstored,
    cluster,
    classRevision,
    classSpec,
    infrastructure: project.get(kinds.clusterInfrastructure, name),
    membership: project.get(kinds.clusterMembership, name) ?? kinds.clusterMembership.complete({}),
    budget: project.get(kinds.disruptionBudget, name),
    groups: groupKinds.flatMap((kind) => project.partsOf(kind, name).map((resource) => ({ kind, resource }))),
    sets: project.partsOf(kinds.machineSet, name),
    machines: project.partsOf(kinds.machine, name),
    hosts: project.partsOf(kinds.host, name),
    operations: project.partsOf(kinds.operation, name),
    isNameTaken: (kind, taken) => project.get(kind, taken) !== undefined,
    usesExistingHosts: (provider) => capabilitiesOf(project.get(kinds.provider, provider)?.spec).usesExistingHosts,
    secretGeneration: (secret) => project.get(kinds.secret, secret)?.metadata.generation ?? 0,
    unusedHosts: project.unusedHosts,
  };
}
