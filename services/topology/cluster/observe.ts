// Reads stored resources into the facts that planners decide on.

import { deepEqual } from "fast-equals";
import { AVAILABLE, CONNECTED, conditionOf, READY } from "../../../libs/api/conditions.js";
import {
  type Claim,
  type Cluster,
  type ClusterClassSpec,
  type ClusterInfrastructure,
  type ClusterMembership,
  type ClusterView,
  ConditionStatus,
  type DisruptionBudget,
  type EtcdMember,
  GroupTopology,
  type Host,
  type Machine,
  type MachineSet,
  type NodeStatus,
  type Operation,
  type Reference,
  StrategyType,
} from "../../../libs/api/index.js";
import { type Entry, type Group, type Kind, kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { CONTROL_PLANE, entryOf, groupOf } from "../../../libs/api/labels.js";
import { groupBy, sortedByName } from "../../../libs/base/order.js";
import {
  type Blueprint,
  type GroupSettings,
  KIND_OF_LIST,
  type WantedGroup,
} from "../../../libs/blueprint/blueprint.js";
import { effectiveSpec } from "../../../libs/kubernetes/endpoint.js";
import { nodeAddressOf } from "../../../libs/kubernetes/node-address.js";
import { peerUrlOf } from "../../../libs/kubernetes/quorum.js";
import { latestView } from "../../../libs/kubernetes/view.js";
import { fieldsNeedingReplacement, fixedPartOf } from "../../../libs/machines/in-place.js";
import { hasPartIn } from "../../../libs/machines/ingresses.js";
import { machineUidOf } from "../../../libs/machines/records.js";
import { canStopFirst, canTake, ownVolumesOf } from "../../../libs/machines/volumes.js";
import { durationMs } from "../../../libs/manifest/units.js";
import { inForce } from "../../../libs/profiles/holds.js";
import type { Candidate } from "../groups/delete-order.js";

/** One cluster and all its parts, as they are stored. */
export type ClusterState = Readonly<{
  cluster: Whole<Cluster>;
  revision: number;
  pattern: ClusterClassSpec;
  infrastructure: Whole<ClusterInfrastructure> | undefined;
  /** Unset in a rehearsal, where the hosts' network is taken to follow at once. */
  membership?: Whole<ClusterMembership>;
  withoutBackups?: boolean;
  budget: Whole<DisruptionBudget> | undefined;
  groups: readonly Entry<Group>[];
  sets: readonly Whole<MachineSet>[];
  machines: readonly Whole<Machine>[];
  hosts: readonly Whole<Host>[];
  operations: readonly Whole<Operation>[];
  /** Whether any resource of the project has this name. */
  isTaken: (kind: Kind, name: string) => boolean;
  isStatic: (provider: string) => boolean;
  /** Zero for a Secret that is missing. */
  secretGeneration: (name: string) => number;
  /** What an operation that has ended has produced. */
  outputOf: (operation: Whole<Operation>) => string;
  /** The project's hosts that are no machine's. */
  unusedHosts: () => readonly Whole<Host>[];
}>;

export type Member = Candidate &
  Readonly<{
    machine: Whole<Machine>;
    uid: string;
    reference: Reference;
    group: string;
    host: Whole<Host> | undefined;
    node: NodeStatus | undefined;
    nodeReady: boolean;
    /** As a node. Empty while it has none. */
    address: string;
    /** Empty for a worker. */
    peerUrl: string;
    etcd: EtcdMember | undefined;
    claim: Claim | undefined;
    /** What it runs, or before it has joined, what it will. */
    version: string;
    connected: boolean;
    held: boolean;
    hasPermit: boolean;
    /** Deleted, or claimed for removal. */
    leaving: boolean;
    /** It serves, and can stand in for another. */
    available: boolean;
    /** It has served, and now counts against the budget. */
    out: boolean;
  }>;

export type GroupState = Readonly<{
  name: string;
  kind: Kind<Group>;
  isControlPlane: boolean;
  /** Whether it borrows hosts that users have. */
  isStatic: boolean;
  /** Undefined for a group that the cluster no longer has. */
  wanted: WantedGroup | undefined;
  settings: GroupSettings;
  replicas: number;
  /** These three are undefined until they are stored. */
  record: Group | undefined;
  reference: Reference | undefined;
  currentSet: Whole<MachineSet> | undefined;
  sets: readonly Whole<MachineSet>[];
  members: readonly Member[];
  /** The machines that go or are to be replaced, and whose volumes their successors take over. */
  handingOver: readonly Member[];
  /** Whether a machine must be replaced to have the stored template and version. */
  isOutdated(member: Member): boolean;
}>;

export type Observed = Readonly<{
  isKubernetes: boolean;
  infrastructure: Whole<ClusterInfrastructure> | undefined;
  /** Undefined while no agent of the control plane can see the cluster. */
  view: ClusterView | undefined;
  initializedAt: Date | undefined;
  /** The kubeadm that last set up the control plane, or that is about to. Undefined while there is no telling. */
  kubeadmVersion: string | undefined;
  groups: readonly GroupState[];
  members: readonly Member[];
}>;

export const isBeingUpgraded = ({ claim }: Member): boolean => Boolean(claim?.version) && claim?.task === "";

const statusOf = (host: Whole<Host> | undefined, type: string): ConditionStatus | undefined =>
  host && conditionOf(host, type)?.status;

export function observe(state: ClusterState, blueprint: Blueprint, nowMs: number): Observed {
  const isKubernetes = blueprint.pattern.controlPlane !== undefined;
  const view = latestView(state.hosts);
  const hosts = new Map(state.hosts.map((host) => [machineUidOf(host), host]));
  const [infrastructure, ingresses] = [effectiveSpec(state.infrastructure), state.infrastructure?.status];
  const serving = new Set(ingresses?.serving);
  const nodes = new Map(view?.nodes.map((node) => [node.name, node]));
  const { permits = {}, claims = {} } = state.budget?.spec ?? {};

  function memberOf(machine: Whole<Machine>, { minReady }: GroupSettings, marked: readonly string[]): Member {
    const { name, uid, createdAt, deletingSince } = machine.metadata;
    const { zone, firstReadyAt, failure } = machine.status;
    const host = hosts.get(uid);
    // A rehearsal makes addresses up, in no network of the cluster's.
    const madeUp = state.membership ? undefined : machine.status.addresses[0];
    const address = nodeAddressOf(machine, host, infrastructure, state.membership) ?? madeUp ?? "";
    const node = host?.status.kubernetes?.joined || machine.status.version ? nodes.get(name) : undefined;
    const nodeStatus = node?.conditions.find(({ type }) => type === READY)?.status;
    const nodeReady = nodeStatus === ConditionStatus.TRUE;
    const peerUrl = groupOf(machine) === CONTROL_PLANE && address ? peerUrlOf(address) : "";
    const etcd = peerUrl ? view?.members.find((member) => member.peerUrl === peerUrl) : undefined;
    const claim = entryOf(claims, name)?.uid === uid ? entryOf(claims, name) : undefined;
    const [held, hasPermit] = [
      (host?.status.hold ?? inForce(host?.spec.hold, nowMs)) !== undefined,
      Object.hasOwn(permits, name),
    ];
    const leaving = deletingSince !== undefined || claim?.version === "";
    const isWell =
      statusOf(host, AVAILABLE) === ConditionStatus.TRUE &&
      (!isKubernetes || nodeReady) &&
      (peerUrl === "" || etcd?.healthy === true);
    const isBad =
      failure?.terminal ||
      !firstReadyAt ||
      (isKubernetes && view && !nodeReady && nodeStatus !== ConditionStatus.UNKNOWN) ||
      statusOf(host, AVAILABLE) === ConditionStatus.FALSE;
    const serves = isWell && !claim && !hasPermit;
    return {
      ...{ machine, name, uid, zone, createdAt, host, node, nodeReady, peerUrl, etcd, claim, held, hasPermit, leaving },
      address,
      reference: referenceTo(kinds.machine, machine),
      group: groupOf(machine),
      version: node?.version || machine.status.version || (machine.spec.versions?.kubelet ?? ""),
      connected: statusOf(host, CONNECTED) === ConditionStatus.TRUE,
      available:
        serves &&
        !leaving &&
        (serving.has(name) || !hasPartIn(infrastructure?.ingresses ?? [], groupOf(machine))) &&
        firstReadyAt !== undefined &&
        (minReady === undefined || nowMs >= firstReadyAt.getTime() + durationMs(minReady)),
      out: !serves && firstReadyAt !== undefined,
      standing: deletingSince
        ? "deleting"
        : marked.includes(name)
          ? "marked"
          : held
            ? "held"
            : isBad
              ? "unhealthy"
              : isWell
                ? "fine"
                : "unsure",
    };
  }

  const machinesOf = groupBy(sortedByName(state.machines), groupOf);
  function groupState(
    name: string,
    kind: Kind<Group>,
    wanted: WantedGroup | undefined,
    record: Group | undefined,
  ): GroupState {
    const topology = wanted?.topology ?? GroupTopology.create();
    const isStatic = state.isStatic(record?.spec.template?.provider ?? wanted?.groupClass?.machine?.provider ?? "");
    const settings = blueprint.settingsOf(
      wanted ?? { list: "deployments", name, path: [], topology, groupClass: undefined, deferred: false },
      isStatic,
    );
    const sets = state.sets.filter(({ metadata }) => record && metadata.owner?.uid === record.metadata.uid);
    const rolls = settings.strategy.type === StrategyType.ROLLING_UPDATE;
    const template = record?.spec.template;
    const currentSet =
      sets.find(({ spec }) => deepEqual(spec.template, template)) ??
      sets.find(({ spec }) => deepEqual(fixedPartOf(spec.template), fixedPartOf(template)));
    const members = (machinesOf.get(name) ?? []).map((machine) => memberOf(machine, settings, topology.deleteFirst));
    const needsReplacing = ({ machine, host, version, claim }: Member): boolean =>
      template === undefined ||
      fieldsNeedingReplacement(machine, host, template).length > 0 ||
      (rolls && (claim?.version || version) !== record?.spec.version);
    const outdated = new Set(wanted ? members.filter(needsReplacing).map(({ uid }) => uid) : []);
    const isControlPlane = name === CONTROL_PLANE;
    const replicas = wanted ? (topology.replicas ?? record?.spec.replicas ?? 1) : 0;
    const hasVolumesToPass = ({ machine, uid, leaving }: Member): boolean =>
      (leaving || outdated.has(uid)) && ownVolumesOf(machine).some((volume) => template && canTake(template, volume));
    const handingOver = canStopFirst(isControlPlane, replicas) ? members.filter(hasVolumesToPass) : [];
    return {
      name,
      kind,
      wanted,
      record,
      sets,
      currentSet,
      isStatic,
      isControlPlane,
      replicas,
      handingOver,
      // A successor can have a machine's volumes only once that is gone, so none is made ahead.
      settings: handingOver.length > 0 ? { ...settings, strategy: { ...settings.strategy, maxSurge: "0" } } : settings,
      reference: record && referenceTo(kind, record),
      members,
      isOutdated: ({ uid }) => outdated.has(uid),
    };
  }

  const stored = new Map(state.groups.map((entry) => [groupOf(entry.resource), entry]));
  const groups = [
    ...blueprint.groups.map((wanted) =>
      groupState(
        wanted.name,
        stored.get(wanted.name)?.kind ?? KIND_OF_LIST[wanted.list],
        wanted,
        stored.get(wanted.name)?.resource,
      ),
    ),
    ...[...stored].flatMap(([name, { kind, resource }]) =>
      blueprint.groups.some((wanted) => wanted.name === name) ? [] : groupState(name, kind, undefined, resource),
    ),
  ];
  const controlPlane = stored.get(CONTROL_PLANE)?.resource;
  const initializedAt = controlPlane?.status.initializedAt;
  return {
    isKubernetes,
    view,
    initializedAt,
    kubeadmVersion: initializedAt ? view?.version : controlPlane?.spec.version,
    groups,
    infrastructure: state.infrastructure,
    members: groups.flatMap(({ members }) => members),
  };
}
