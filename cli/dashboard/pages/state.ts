import { HEALTHS, HELD, healthOf, isReady, reasonOf } from "../../../libs/api/conditions.js";
import { type AnyResource, type Entry, referenceTo } from "../../../libs/api/kinds.js";
import { type Reason, remedyOf } from "../../../libs/api/reasons.js";
import { sortedEntries } from "../../../libs/base/order.js";
import { simulatedMark, stateOf } from "../../output/columns.js";
import { type FleetMember, holdOf, isFailing } from "../fleet.js";
import { advice, badge, type Child, facts, keyed, link, quiet, spaced, tag } from "./elements.js";
import { FLEET } from "./route.js";

const MACHINES_NOT_READY: Reason = "MachinesNotReady";

/** Sorts what needs attention to the front, and otherwise keeps the order. */
export function urgentFirst<T>(items: readonly T[], resourceOf: (item: T) => AnyResource): T[] {
  const healths = items.map((item) => healthOf(resourceOf(item)));
  return HEALTHS.flatMap((health) => items.filter((_, index) => healths[index] === health));
}

export function stateBadge(resource: AnyResource): Child {
  const reason = reasonOf(resource);
  return badge(healthOf(resource), isReady(resource) && reason !== HELD ? "Ready" : reason);
}

/** Counts the failing and held members, which the badge of their cluster or group does not show. */
export function memberBadges(members: readonly FleetMember[]): Child {
  const failing = members.filter(isFailing).length;
  const held = members.filter(holdOf).length;
  return [failing > 0 && badge("failing", `${failing} failing`), held > 0 && badge("resting", `${held} held`)];
}

/** Returns a resource's state without its leading reason, which the badge shows already. */
export const stateMessage = (resource: AnyResource): string => stateOf(resource).replace(/^\w*[:,]? ?/, "");

export const simulatedBadge = (entry: Entry): Child => simulatedMark(entry) && badge("simulated", "simulated");

/** Shows the remedy of a failing resource. A cluster that fails through its members shows none, as theirs say more. */
export function remedy({ kind, resource }: Entry): Child {
  const isOwnFailure = healthOf(resource) === "failing" && reasonOf(resource) !== MACHINES_NOT_READY;
  return isOwnFailure && advice("What to do", remedyOf(reasonOf(resource), referenceTo(kind, resource)));
}

/** Builds the top of one resource's page. `trail` holds the breadcrumbs between the fleet and the resource. */
export function heading(
  entry: Entry,
  { trail, badges, summary }: Partial<Record<"trail" | "badges" | "summary", Child>>,
): Child {
  const { kind, resource } = entry;
  const message = stateMessage(resource);
  return tag(
    "div.heading",
    tag("p.quiet.trail", link(FLEET, "Fleet"), " / ", trail, kind.name),
    tag("h1", spaced(resource.metadata.name, stateBadge(resource), badges, simulatedBadge(entry))),
    summary && tag("p.quiet", summary),
    message && tag("p.text", message),
    remedy(entry),
  );
}

export function labelsAndAnnotations({ metadata: { labels, annotations } }: AnyResource): Child {
  const pairs = (map: Record<string, string>): [string, Child][] =>
    sortedEntries(map).map(([key, value]) => [key, value || quiet("empty")]);
  return keyed("labels", tag("div.beside", facts("Labels", pairs(labels)), facts("Annotations", pairs(annotations))));
}
