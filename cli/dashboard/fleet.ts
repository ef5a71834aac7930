import { healthOf } from "../../libs/api/conditions.js";
import type { Cause, Cluster, Event, Hold, Host, Machine, Wait } from "../../libs/api/index.js";
import {
  type AnyResource,
  type Entry,
  type Group,
  groupKinds,
  isKind,
  type Kind,
  kinds,
  type Whole,
} from "../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../libs/api/labels.js";
import { compareText, groupBy, sortedByName } from "../../libs/base/order.js";
import { inForce } from "../../libs/model/profile/holds.js";

export const DRIFT_REPAIRED = "DriftRepaired";
export const WATCHED_KINDS: readonly Kind[] = [kinds.cluster, ...groupKinds, kinds.machine, kinds.host];

/** A machine and its host, which share a name. Either can exist without the other. */
export type FleetMember = Readonly<{
  name: string;
  /** The resource whose state and labels are shown: the machine if there is one, and otherwise the host. */
  entry: Entry;
  machine: Whole<Machine> | undefined;
  host: Whole<Host> | undefined;
  /** The waits of its cluster that are about this machine. */
  waits: readonly Wait[];
}>;

export type Fleet = Readonly<{
  clusters: readonly Whole<Cluster>[];
  clusterNamed: ReadonlyMap<string, Whole<Cluster>>;
  members: readonly FleetMember[];
  /** The members by their cluster's name. Those in no cluster are under the empty name. */
  membersOf: ReadonlyMap<string, readonly FleetMember[]>;
  groupsOf: ReadonlyMap<string, readonly Group[]>;
}>;

export const clusterOf = ({ metadata }: AnyResource): string => metadata.labels[CLUSTER_LABEL] ?? "";

export const isFailing = ({ entry }: FleetMember): boolean => healthOf(entry.resource) === "failing";

/** Returns the hold that the agent obeys, or else one that the agent has not received yet. */
export const holdOf = ({ host }: FleetMember): Hold | undefined =>
  host?.status.hold ?? inForce(host?.spec.hold, Date.now());

export function differs({ host }: FleetMember): boolean {
  return host !== undefined && host.status.pending.length + host.status.problems.length > 0;
}

export function addressesOf({ machine, host }: FleetMember): string[] {
  return machine?.status.addresses ?? host?.status.facts?.addresses ?? [];
}

export function indexFleet(all: Iterable<Entry>): Fleet {
  const entries = [...all];
  const ofKind = <T extends AnyResource>(kind: Kind<T>): T[] =>
    entries.filter((entry): entry is Entry<T> => isKind(entry, kind)).map(({ resource }) => resource);
  const clusters = sortedByName(ofKind(kinds.cluster));
  const waitsOn = groupBy(
    clusters.flatMap(({ status }) => status.waits),
    ({ subject }) => subject?.uid ?? "",
  );
  const byName = new Map<string, FleetMember>();
  for (const host of ofKind(kinds.host)) {
    const { name } = host.metadata;
    byName.set(name, { name, entry: { kind: kinds.host, resource: host }, machine: undefined, host, waits: [] });
  }
  for (const machine of ofKind(kinds.machine)) {
    const { name } = machine.metadata;
    byName.set(name, {
      name,
      entry: { kind: kinds.machine, resource: machine },
      machine,
      host: byName.get(name)?.host,
      waits: waitsOn.get(machine.metadata.uid) ?? [],
    });
  }
  const members = [...byName.values()].sort((a, b) => compareText(a.name, b.name));
  return {
    clusters,
    clusterNamed: new Map(clusters.map((cluster) => [cluster.metadata.name, cluster])),
    members,
    membersOf: groupBy(members, ({ entry }) => clusterOf(entry.resource)),
    groupsOf: groupBy(
      groupKinds.flatMap((kind) => sortedByName(ofKind(kind))),
      clusterOf,
    ),
  };
}

/** The data that pages are made from. */
export interface FleetSource {
  readonly fleet: Fleet;
  /** The project's recent repairs of drift, newest first. */
  readonly repairs: readonly Event[];
  causesOf(entry: Entry): Promise<readonly Cause[]>;
  /** Returns a resource's latest events, newest first, or undefined if they could not be read. */
  eventsOf(kind: Kind, name: string): Promise<readonly Event[] | undefined>;
}
