// Lays a cluster over its class: which groups it has, their settings, and what their machines are made from.

import { deepEqual } from "fast-equals";
import {
  type Cluster,
  type ClusterClassSpec,
  ClusterNetwork,
  GroupClass,
  GroupTopology,
  HealthCheck,
  InfrastructureSpec,
  MachineSpec,
  type PatchTarget,
  Strategy,
  StrategyType,
} from "../../api/index.js";
import { type Group, type Kind, kinds, type Whole } from "../../api/kinds.js";
import { CLUSTER_LABEL, CONTROL_PLANE, entryOf, GROUP_LABEL, WORKER } from "../../api/labels.js";
import { groupClassesOf } from "../../api/uses.js";
import { withCloudController } from "../kubernetes/cloud-controller.js";
import { engines } from "./engines.js";
import { mergeEndpoint, mergeNetwork } from "./network-defaults.js";
import { matchesName, type PatchScope, patchSection } from "./patches.js";

/** The `classRevision` of a cluster that follows every edit of its class. */
export const LATEST = "latest";

/** The list that a group is in. These are also the field names of a patch's target. */
export type GroupList = "controlPlane" | "deployments" | "pools";

export const WORKER_LISTS = ["deployments", "pools"] as const;

export const KIND_OF_LIST: Readonly<Record<GroupList, Kind<Group>>> = {
  controlPlane: kinds.controlPlane,
  deployments: kinds.machineDeployment,
  pools: kinds.machinePool,
};

/** The field of `builtin` in which a patch finds the group that it is applied to. */
const BUILTIN_OF_LIST = { controlPlane: "controlPlane", deployments: "machineDeployment", pools: "machinePool" };

/** The settings of a group that a class gives and a cluster can override. */
export type GroupSettings = Pick<
  GroupClass,
  "zones" | "minReady" | "drainRules" | "drainTimeout" | "nodeDeletionTimeout" | "volumeDetachTimeout" | "healthCheck"
> &
  Readonly<{ strategy: Strategy; labels: Record<string, string>; annotations: Record<string, string> }>;

/** A group that a cluster declares. */
export type WantedGroup = Readonly<{
  list: GroupList;
  name: string;
  /** The group's path in the cluster's spec. */
  path: (string | number)[];
  topology: GroupTopology;
  /** This is undefined if the class has no group of the name that the cluster gives. */
  groupClass: GroupClass | undefined;
  /** Whether the group stays on its version while the cluster is upgraded. */
  deferred: boolean;
}>;

export function wantedRevision({ spec }: Whole<Cluster>, newest: number): number {
  return spec.classRevision === LATEST ? newest : Number(spec.classRevision);
}

/**
 * Returns whether each group is deferred. `deferUpgrade` defers one group, and `holdUpgradeSequence` also those after
 * it.
 */
export function deferrals(groups: readonly Pick<GroupTopology, "deferUpgrade" | "holdUpgradeSequence">[]): boolean[] {
  const firstHeld = groups.findIndex((group) => group.holdUpgradeSequence);
  return groups.map((group, index) => group.deferUpgrade || (firstHeld >= 0 && index >= firstHeld));
}

/** Whether a health check has any setting besides `enable`. */
export function definesCheck(check: HealthCheck | undefined): check is HealthCheck {
  return check !== undefined && !deepEqual({ ...check, enable: undefined }, HealthCheck.create());
}

/** A cluster can turn its class's health check off, or replace it as a whole. */
export function chooseHealthCheck(
  inClass: HealthCheck | undefined,
  inCluster: HealthCheck | undefined,
): HealthCheck | undefined {
  if (inCluster?.enable === false) return undefined;
  return definesCheck(inCluster) ? inCluster : inClass;
}

function listGroups({ spec }: Whole<Cluster>, classSpec: ClusterClassSpec): WantedGroup[] {
  const groups: WantedGroup[] = [];
  if (classSpec.controlPlane) {
    groups.push({
      list: "controlPlane",
      name: CONTROL_PLANE,
      path: ["controlPlane"],
      topology: spec.controlPlane ?? GroupTopology.create(),
      groupClass: classSpec.controlPlane,
      deferred: false,
    });
  }
  for (const list of WORKER_LISTS) {
    const topologies = spec.workers?.[list] ?? [];
    const deferred = deferrals(topologies);
    for (const [index, topology] of topologies.entries()) {
      groups.push({
        list,
        name: topology.name,
        path: ["workers", list, index],
        topology,
        groupClass: classSpec.workers?.[list].find(({ name }) => name === topology.class),
        deferred: deferred[index] ?? false,
      });
    }
  }
  return groups;
}

function targetsGroup(target: PatchTarget | undefined, { list, topology }: WantedGroup): boolean {
  if (target === undefined) return false;
  if (list === "controlPlane") return target.controlPlane;
  return target[list].some((pattern) => matchesName(pattern, topology.class));
}

/** A cluster laid over its class. `loadEnginesFor` must have been called for that class. */
export class Blueprint {
  readonly cluster: Whole<Cluster>;
  readonly classSpec: ClusterClassSpec;
  /** The control plane first, then the workers in the cluster's order. */
  readonly groups: readonly WantedGroup[];

  constructor(cluster: Whole<Cluster>, classSpec: ClusterClassSpec) {
    this.cluster = cluster;
    this.classSpec = classSpec;
    this.groups = listGroups(cluster, classSpec);
  }

  /**
   * Merges a group's settings with those of its class. Existing hosts cannot be thrown away, so by default they are
   * changed in place, and their health check only reports.
   */
  settingsOf(group: WantedGroup, usesExistingHosts = false): GroupSettings {
    const { list, name, topology, groupClass = GroupClass.create() } = group;
    const check = chooseHealthCheck(groupClass.healthCheck, topology.healthCheck);
    const strategy = topology.strategy ?? groupClass.strategy ?? Strategy.create();
    const defaultType = list === "pools" || usesExistingHosts ? StrategyType.IN_PLACE : StrategyType.ROLLING_UPDATE;
    return {
      strategy: { ...strategy, type: strategy.type || defaultType },
      healthCheck: check && usesExistingHosts ? { ...check, reportOnly: check.reportOnly ?? true } : check,
      zones: topology.zones.length > 0 ? topology.zones : groupClass.zones,
      minReady: topology.minReady ?? groupClass.minReady,
      drainRules: topology.drainRules.length > 0 ? topology.drainRules : groupClass.drainRules,
      drainTimeout: topology.drainTimeout ?? groupClass.drainTimeout,
      nodeDeletionTimeout: topology.nodeDeletionTimeout ?? groupClass.nodeDeletionTimeout,
      volumeDetachTimeout: topology.volumeDetachTimeout ?? groupClass.volumeDetachTimeout,
      labels: {
        ...groupClass.metadata?.labels,
        ...topology.metadata?.labels,
        [CLUSTER_LABEL]: this.cluster.metadata.name,
        [GROUP_LABEL]: name,
      },
      annotations: { ...groupClass.metadata?.annotations, ...topology.metadata?.annotations },
    };
  }

  /** Returns the class's infrastructure with its patches and the cluster's settings. It throws if a patch fails. */
  infrastructure(): InfrastructureSpec {
    const { classSpec, cluster } = this;
    const patches = classSpec.patches.filter(({ target }) => target?.infrastructure);
    const unpatched = classSpec.infrastructure ?? InfrastructureSpec.create();
    const section = patchSection("oakum.provisioner.v1.InfrastructureSpec", unpatched, patches, this.#scope());

    const spec = InfrastructureSpec.fromPartial({ ...section, ingresses: cluster.spec.ingresses });
    spec.provider ||= groupClassesOf(classSpec)[0]?.machine?.provider ?? "";
    const runsKubernetes = classSpec.controlPlane !== undefined;
    if (runsKubernetes) {
      spec.endpoint = mergeEndpoint(cluster.spec.endpoint, spec.endpoint);
      spec.network = mergeNetwork(cluster.spec.network, spec.network);
      spec.imageRepository = this.#imageRepository();
    }
    return spec;
  }

  /** Returns the control plane's image repository. */
  #imageRepository(): string {
    const [group] = this.groups;
    try {
      const section = group && this.sectionOf(group, this.cluster.spec.version, group.topology.replicas ?? 1);
      return section?.bootstrap?.imageRepository ?? "";
    } catch {
      // A patch that fails is reported when the control plane's own section is made.
      return "";
    }
  }

  /** Returns a group's section of the class, with the patches applied. It throws if one fails. */
  sectionOf(group: WantedGroup, version: string, replicas: number): GroupClass {
    const { list, name, topology, groupClass = GroupClass.create() } = group;
    const { labels, annotations } = this.settingsOf(group);
    const builtin = {
      class: topology.class,
      name,
      topologyName: name,
      replicas,
      version,
      metadata: { labels, annotations },
    };
    const scope = this.#scope(topology.variables, { [BUILTIN_OF_LIST[list]]: builtin });
    const patches = this.classSpec.patches.filter(({ target }) => targetsGroup(target, group));
    return GroupClass.fromPartial(patchSection("oakum.topology.v1.GroupClass", groupClass, patches, scope));
  }

  /** Returns the spec that a group's machines are made from, given the group's patched section. */
  templateOf(group: WantedGroup, section: GroupClass, infrastructure: InfrastructureSpec): MachineSpec {
    const { zones } = this.settingsOf(group);
    const workerRoles = this.classSpec.controlPlane ? [WORKER] : [];
    return MachineSpec.fromPartial({
      ...section.machine,
      bootstrap: withCloudController(section.bootstrap, infrastructure, group.list === "controlPlane"),
      profiles: section.profiles.toSorted(),
      distributionGroup: `${this.cluster.metadata.name}/${group.name}`,
      zones: (zones.length > 0 ? zones : infrastructure.zones).toSorted(),
      roles: group.list === "controlPlane" ? section.roles : workerRoles,
    });
  }

  /** A group's value of a variable comes first, then the cluster's, then the schema's default. */
  #variableValues(ofGroup: Readonly<Record<string, unknown>>): Record<string, unknown> {
    const values: Record<string, unknown> = {};
    for (const { name, schema } of this.classSpec.variables) {
      // A value of null counts as given, so `??` would not do.
      const choices = [entryOf(ofGroup, name), entryOf(this.cluster.spec.variables, name), schema?.default];
      const value = choices.find((choice) => choice !== undefined);
      if (schema && value !== undefined) values[name] = engines().conform(schema, value);
    }
    return values;
  }

  #scope(groupVariables: Readonly<Record<string, unknown>> = {}, groupBuiltins: object = {}): PatchScope {
    const { metadata, spec } = this.cluster;
    const cluster = {
      name: metadata.name,
      project: metadata.project,
      uid: metadata.uid,
      topology: { class: spec.class, version: spec.version },
      metadata: { labels: metadata.labels, annotations: metadata.annotations },
      network: spec.network ?? ClusterNetwork.create(),
    };
    return {
      declared: this.classSpec.variables,
      values: this.#variableValues(groupVariables),
      builtin: { cluster, ...groupBuiltins },
    };
  }
}
