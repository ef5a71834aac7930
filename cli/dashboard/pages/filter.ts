// Matches clusters and members against the words in the filter box.
import { HEALTHS, healthOf, isReady } from "../../../libs/api/conditions.js";
import type { Cluster } from "../../../libs/api/index.js";
import { type Entry, type Group, kinds, type Whole } from "../../../libs/api/kinds.js";
import { groupOf, type Labels } from "../../../libs/api/labels.js";
import { simulatedMark, stateOf } from "../../output/columns.js";
import { addressesOf, clusterOf, differs, type Fleet, type FleetMember, holdOf, isFailing } from "../fleet.js";
import type { Route } from "./route.js";
import { versionsOf } from "./upgrade.js";

/** These words select a state. They are never searched for in text, because "ready" is also a part of "NotReady". */
const STATES = [...HEALTHS, "not-ready", "held", "drift"] as const;
type State = (typeof STATES)[number];

/** What the filter can ask about one row. */
type Traits = Readonly<{
  states: readonly (State | false)[];
  /** Labels and similar facts, each as `key=value`. */
  pairs: readonly string[];
  text: readonly (string | undefined)[];
}>;

const termsOf = (route: Route): readonly string[] => route.get("filter")?.toLowerCase().match(/\S+/g) ?? [];

export const isFiltered = (route: Route): boolean => !route.has("machine") && termsOf(route).length > 0;

const isState = (term: string): term is State => STATES.some((state) => state === term);

function matches(term: string, { states, pairs, text }: Traits): boolean {
  if (isState(term)) return states.includes(term);
  if (term.includes("!=")) return !pairs.some((pair) => pair.toLowerCase() === term.replace("!=", "="));
  if (term.endsWith("=")) return pairs.some((pair) => pair.toLowerCase().startsWith(term));
  if (term.includes("=")) return pairs.some((pair) => pair.toLowerCase() === term);
  return text.some((each) => each?.toLowerCase().includes(term));
}

function filtered<T>(route: Route, items: readonly T[], traitsOf: (item: T) => Traits): readonly T[] {
  const terms = termsOf(route);
  if (terms.length === 0) return items;
  return items.filter((item) => {
    const traits = traitsOf(item);
    return terms.every((term) => matches(term, traits));
  });
}

/** A label with a prefix, such as `oakum/group`, is also found without it. */
function pairsOf(labels: Labels): string[] {
  return Object.entries(labels).flatMap(([key, value]) => [`${key}=${value}`, `${key.replace(/.*\//, "")}=${value}`]);
}

function traitsOf(entry: Entry, labels: Labels): Traits {
  const { resource } = entry;

  return {
    states: [healthOf(resource), isReady(resource) ? "ready" : "not-ready"],
    pairs: pairsOf(labels),
    text: [resource.metadata.name, stateOf(resource), simulatedMark(entry), ...Object.entries(labels).flat()],
  };
}

const clusterLabels = (fleet: Fleet, { resource }: Entry): Labels | undefined =>
  fleet.clusterNamed.get(clusterOf(resource))?.metadata.labels;

function statesOf(members: readonly FleetMember[]): Traits["states"] {
  return [
    members.some(isFailing) && "failing",
    members.some((member) => holdOf(member) !== undefined) && "held",
    members.some(differs) && "drift",
  ];
}

/** A member also matches by its cluster's labels, unless it has its own with the same key. */
export function matchingMembers(route: Route, fleet: Fleet, members: readonly FleetMember[]): readonly FleetMember[] {
  return filtered(route, members, (member) => {
    const { entry, machine, host } = member;
    const labels = { ...clusterLabels(fleet, entry), ...host?.metadata.labels, ...machine?.metadata.labels };
    const own = traitsOf(entry, labels);
    const { zone, version } = machine?.status ?? {};
    return {
      states: [...own.states, ...statesOf([member])],
      pairs: [...own.pairs, "kind=machine", "kind=host", ...(zone ? [`zone=${zone}`] : [])],
      text: [...own.text, zone, version, host?.status.facts?.os, holdOf(member)?.reason, ...addressesOf(member)],
    };
  });
}

/** A cluster is failing, held or drifted if one of its members is. */
export function matchingClusters(route: Route, fleet: Fleet): readonly Whole<Cluster>[] {
  return filtered(route, fleet.clusters, (cluster) => {
    const { metadata, spec } = cluster;
    const own = traitsOf({ kind: kinds.cluster, resource: cluster }, metadata.labels);
    const members = fleet.membersOf.get(metadata.name) ?? [];
    return {
      states: [...own.states, ...statesOf(members)],
      pairs: [...own.pairs, "kind=cluster", `cluster=${metadata.name}`],
      text: [...own.text, spec.class, spec.version, ...versionsOf(members)],
    };
  });
}

/** Whether the filter names exactly this group. A link to a group must show it even while it has no machines. */
export function asksForGroup(route: Route, group: Group): boolean {
  return termsOf(route).every((term) => term === `group=${groupOf(group)}`);
}
