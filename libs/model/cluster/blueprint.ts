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
import { OWN } from "../kubernetes/pod-network.js";
import { engines } from "./engines.js";
import { matchesName, patchSection, type Scope } from "./patches.js";

export const LATEST = "latest";

/** The list that a group is in. The words are those of a patch's target. */
export type GroupList = "controlPlane" | "deployments" | "pools";

export const KIND_OF_LIST: Readonly<Record<GroupList, Kind<Group>>> = {
  controlPlane: kinds.controlPlane,
  deployments: kinds.machineDeployment,
  pools: kinds.machinePool,
};
const BUILTIN_OF_LIST = { controlPlane: "controlPlane", deployments: "machineDeployment", pools: "machinePool" };

/** What a cluster can set for a group over its class. */
export type GroupSettings = Pick<
  GroupClass,
  "zones" | "minReady" | "drainRules" | "drainTimeout" | "nodeDeletionTimeout" | "volumeDetachTimeout" | "healthCheck"
> &
  Readonly<{ strategy: Strategy; labels: Record<string, string>; annotations: Record<string, string> }>;

export type WantedGroup = Readonly<{
  list: GroupList;
  name: string;
  /** Its place in the cluster's spec. */
  path: (string | number)[];
  topology: GroupTopology;
  /** Undefined if the class has no such kind of group. */
  groupClass: GroupClass | undefined;
  deferred: boolean;
}>;

export function wantedRevision({ spec }: Whole<Cluster>, newest: number): number {
  return spec.classRevision === LATEST ? newest : Number(spec.classRevision);
}

/** Deferring is for one group. Holding is also for those after it. */
export function deferrals(groups: readonly Pick<GroupTopology, "deferUpgrade" | "holdUpgradeSequence">[]): boolean[] {
  return groups.map(
    ({ deferUpgrade }, at) => deferUpgrade || groups.slice(0, at + 1).some((group) => group.holdUpgradeSequence),
  );
}

export function definesCheck(check: HealthCheck | undefined): check is HealthCheck {
  return check !== undefined && !deepEqual({ ...check, enable: undefined }, HealthCheck.create());
}

export function chooseHealthCheck(
  inClass: HealthCheck | undefined,
  inCluster: HealthCheck | undefined,
): HealthCheck | undefined {
  return inCluster?.enable === false ? undefined : definesCheck(inCluster) ? inCluster : inClass;
}

/** A cluster laid over its class. The engines must have been loaded for that class. */
export class Blueprint {
  readonly cluster: Whole<Cluster>;
  readonly classSpec: ClusterClassSpec;
  /** The control plane first, then the workers in the cluster's order. */
  readonly groups: readonly WantedGroup[];

  constructor(cluster: Whole<Cluster>, classSpec: ClusterClassSpec) {
    this.cluster = cluster;
    this.classSpec = classSpec;
    const { controlPlane = GroupTopology.create(), workers } = cluster.spec;
    const first = {
      list: "controlPlane",
      name: CONTROL_PLANE,
      topology: controlPlane,
      groupClass: classSpec.controlPlane,
      deferred: false,
    } as const;
    const others = (["deployments", "pools"] as const).flatMap((list) => {
      const deferred = deferrals(workers?.[list] ?? []);
      return (workers?.[list] ?? []).map((topology, at) => {
        const groupClass = classSpec.workers?.[list].find(({ name }) => name === topology.class);
        return {
          list,
          name: topology.name,
          path: ["workers", list, at],
          topology,
          groupClass,
          deferred: deferred[at] ?? false,
        };
      });
    });
    this.groups = [...(classSpec.controlPlane ? [{ ...first, path: ["controlPlane"] }] : []), ...others];
  }

  /** A static provider's hosts cannot be thrown away, which changes two defaults. */
  settingsOf(
    { list, name, topology: own, groupClass = GroupClass.create() }: WantedGroup,
    usesExistingHosts = false,
  ): GroupSettings {
    const check = chooseHealthCheck(groupClass.healthCheck, own.healthCheck);
    const strategy = own.strategy ?? groupClass.strategy ?? Strategy.create();
    return {
      strategy: {
        ...strategy,
        type:
          strategy.type ||
          (list === "pools" || usesExistingHosts ? StrategyType.IN_PLACE : StrategyType.ROLLING_UPDATE),
      },
      healthCheck: check && usesExistingHosts ? { ...check, reportOnly: check.reportOnly ?? true } : check,
      zones: own.zones.length > 0 ? own.zones : groupClass.zones,
      minReady: own.minReady ?? groupClass.minReady,
      drainRules: own.drainRules.length > 0 ? own.drainRules : groupClass.drainRules,
      drainTimeout: own.drainTimeout ?? groupClass.drainTimeout,
      nodeDeletionTimeout: own.nodeDeletionTimeout ?? groupClass.nodeDeletionTimeout,
      volumeDetachTimeout: own.volumeDetachTimeout ?? groupClass.volumeDetachTimeout,
      labels: {
        ...groupClass.metadata?.labels,
        ...own.metadata?.labels,
        [CLUSTER_LABEL]: this.cluster.metadata.name,
        [GROUP_LABEL]: name,
      },
      annotations: { ...groupClass.metadata?.annotations, ...own.metadata?.annotations },
    };
  }

  /** Throws if a patch fails. */
  infrastructure(): InfrastructureSpec {
    const { classSpec, cluster } = this;
    const patches = classSpec.patches.filter(({ target }) => target?.infrastructure);
    const section = patchSection(
      "oakum.provisioner.v1.InfrastructureSpec",
      classSpec.infrastructure ?? InfrastructureSpec.create(),
      patches,
      this.#scope(),
    );
    const spec = InfrastructureSpec.fromPartial({ ...section, ingresses: cluster.spec.ingresses });
    spec.provider ||= groupClassesOf(classSpec)[0]?.machine?.provider ?? "";
    if (classSpec.controlPlane === undefined) return spec;

    const own = cluster.spec.network ?? ClusterNetwork.create();
    const inherited = spec.network ?? ClusterNetwork.create();
    const either = (...lists: string[][]): string[] => lists.find((list) => list.length > 0) ?? [];
    const { address = "", port = 0, via = "" } = cluster.spec.endpoint ?? {};
    spec.endpoint = {
      address: address || (spec.endpoint?.address ?? ""),
      port: port || spec.endpoint?.port || 6443,
      via: via || (spec.endpoint?.via ?? ""),
    };
    const services = either(own.services, inherited.services, ["10.96.0.0/12"]);
    const needsPods = (own.podNetwork || inherited.podNetwork) !== OWN && !services.join().includes(":");
    spec.network = {
      pods: either(own.pods, inherited.pods, needsPods ? ["10.244.0.0/16"] : []),
      services,
      nodes: either(own.nodes, inherited.nodes),
      podNetwork: own.podNetwork || inherited.podNetwork,
      kubeProxy: own.kubeProxy ?? inherited.kubeProxy,
      serviceDomain: own.serviceDomain || inherited.serviceDomain || "cluster.local",
    };
    spec.imageRepository = this.#imageRepository();
    return spec;
  }

  /** A patch that fails is reported for the control plane itself. */
  #imageRepository(): string {
    const [group] = this.groups;
    try {
      const section = group && this.sectionOf(group, this.cluster.spec.version, group.topology.replicas ?? 1);
      return section?.bootstrap?.imageRepository ?? "";
    } catch {
      return "";
    }
  }

  /** A group's section after the patches. Throws if one fails. */
  sectionOf(group: WantedGroup, version: string, replicas: number): GroupClass {
    const { list, name, topology, groupClass = GroupClass.create() } = group;
    const aims = (target: PatchTarget | undefined): boolean =>
      list === "controlPlane"
        ? target?.controlPlane === true
        : (target?.[list] ?? []).some((pattern) => matchesName(pattern, topology.class));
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
    const patches = this.classSpec.patches.filter(({ target }) => aims(target));
    return GroupClass.fromPartial(patchSection("oakum.topology.v1.GroupClass", groupClass, patches, scope));
  }

  /** What a group's machines are made from. */
  templateOf(
    group: WantedGroup,
    { machine, profiles, bootstrap, roles }: GroupClass,
    infrastructure: InfrastructureSpec,
  ): MachineSpec {
    const { zones } = this.settingsOf(group);
    return MachineSpec.fromPartial({
      ...machine,
      bootstrap,
      profiles: [...profiles].sort(),
      distributionGroup: `${this.cluster.metadata.name}/${group.name}`,
      zones: [...(zones.length > 0 ? zones : infrastructure.zones)].sort(),
      roles: group.list === "controlPlane" ? roles : this.classSpec.controlPlane ? [WORKER] : [],
    });
  }

  #scope(overrides: Readonly<Record<string, unknown>> = {}, groupBuiltins: object = {}): Scope {
    const { metadata, spec } = this.cluster;
    const declared = this.classSpec.variables;
    const values = declared.flatMap(({ name, schema }) => {
      const value = [entryOf(overrides, name), entryOf(spec.variables, name), schema?.default].find(
        (given) => given !== undefined,
      );
      return schema && value !== undefined ? [[name, engines().conform(schema, value)] as const] : [];
    });
    const { name, project, uid, labels, annotations } = metadata;
    const topology = { class: spec.class, version: spec.version };
    const cluster = {
      name,
      project,
      uid,
      topology,
      metadata: { labels, annotations },
      network: spec.network ?? ClusterNetwork.create(),
    };
    return { declared, values: Object.fromEntries(values), builtin: { cluster, ...groupBuiltins } };
  }
}
