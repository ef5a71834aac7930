import { conditionOf, HELD, isReady, READY, restingReason } from "../../../libs/api/conditions.js";
import type { AnyResource, Entry } from "../../../libs/api/kinds.js";
import { sortedEntries } from "../../../libs/base/order.js";
import { simulatedMark, stateOf } from "../../output/columns.js";
import { badge, type Child, facts, link, quiet, spaced, type Tone, tag } from "./elements.js";

const TROUBLE = /Fail|Error|Invalid|Unsupported|Insufficient|Unreachable|Unavailable|Silent|Conflict|Stopped|NoSpare/;
const BY_URGENCY: readonly Tone[] = ["failing", "working", "resting", "ready"];

export const toneOfReason = (reason: string, resting: boolean): Tone =>
  resting ? "resting" : TROUBLE.test(reason) ? "failing" : "working";

export function toneOf(resource: AnyResource): Tone {
  const reason = conditionOf(resource, READY)?.reason ?? "";
  if (isReady(resource)) return reason === HELD ? "resting" : "ready";
  return toneOfReason(reason, restingReason(resource) !== undefined);
}

/** What needs a look comes first, and the order is otherwise kept. */
export function urgentFirst<T>(items: readonly T[], resourceOf: (item: T) => AnyResource): T[] {
  const tones = items.map((item) => toneOf(resourceOf(item)));
  return BY_URGENCY.flatMap((tone) => items.filter((_, index) => tones[index] === tone));
}

export function stateBadge(resource: AnyResource): Child {
  return badge(toneOf(resource), stateOf(resource).replace(/[:,].*/s, ""));
}

const stateMessage = (resource: AnyResource): string => stateOf(resource).replace(/^\w*[:,]? ?/, "");

const simulatedBadge = (entry: Entry): Child => simulatedMark(entry) && badge("simulated", "simulated");

export function stateCell(entry: Entry): Child {
  return spaced(stateBadge(entry.resource), simulatedBadge(entry), quiet(stateMessage(entry.resource)));
}

/** What the filter looks through, whatever the kind. */
export function searchText({ kind, resource }: Entry): string {
  const labels = Object.entries(resource.metadata.labels).map(([key, value]) => `${key}=${value}`);
  return [resource.metadata.name, stateOf(resource), simulatedMark({ kind, resource }), ...labels].join(" ");
}

/** The top of one resource's page. `trail` is what stands between the fleet and it. */
export function heading(entry: Entry, trail: Child, summary = ""): Child {
  const { kind, resource } = entry;
  return tag(
    "div.heading",
    tag("p.quiet", link("#", "Fleet"), " / ", trail, kind.name),
    tag("h1", spaced(resource.metadata.name, stateBadge(resource), simulatedBadge(entry))),
    tag("p.quiet.text", [summary, stateMessage(resource)].filter(Boolean).join(" · ")),
  );
}

export function labelsAndAnnotations({ metadata: { labels, annotations } }: AnyResource): Child {
  const pairs = (map: Record<string, string>): [string, Child][] =>
    sortedEntries(map).map(([key, value]) => [key, value || quiet("empty")]);
  return tag("div.beside", facts("Labels", pairs(labels)), facts("Annotations", pairs(annotations)));
}
