// Formats resources for the tables of `oakum get` and `oakum status`, and for the dashboard.

import { conditionOf, converges, HELD, isCurrent, READY } from "../../libs/api/conditions.js";
import { ConditionStatus } from "../../libs/api/index.js";
import { type AnyResource, type Entry, isKind, kinds } from "../../libs/api/kinds.js";
import { formatAge } from "../../libs/api/units.js";
import { kindColumns } from "../../libs/model/kinds/table.js";

/** Formats the time that has passed since `since` in its largest unit, such as `3h`. */
export function age(since: Date | undefined): string {
  return formatAge(since, Date.now());
}

/** Describes a resource's state in a few words: that it is ready, or else the reason and message of why it is not. */
export function stateOf(resource: AnyResource): string {
  const ready = isCurrent(resource) ? conditionOf(resource, READY) : undefined;
  if (ready && ready.status !== ConditionStatus.TRUE) return `${ready.reason}: ${ready.message}`;
  if (resource.metadata.deletingSince) return "Deleting";
  if (ready === undefined) return "Pending";
  return ready.reason === HELD ? `Ready, ${ready.message}` : "Ready";
}

function isSimulated(entry: Entry): boolean {
  if (isKind(entry, kinds.host)) return Boolean(entry.resource.status.facts?.simulated);
  const status = entry.resource.status as { simulated?: boolean } | undefined;
  return Boolean(status?.simulated);
}

/** Returns the suffix that keeps a simulated resource from being taken for a real one. For a real one it is empty. */
export function simulatedMark(entry: Entry): string {
  return isSimulated(entry) ? " (simulated)" : "";
}

/** Returns the cells of a resource's row, by heading. */
export function columnsOf(entry: Entry): Record<string, string> {
  const { resource } = entry;
  const cells: Record<string, string> = { NAME: resource.metadata.name };
  for (const [heading, value] of Object.entries(kindColumns(entry, Date.now()))) cells[heading] = String(value) || "-";
  cells.AGE = age(resource.metadata.createdAt);
  if (converges(resource)) cells.STATE = stateOf(resource) + simulatedMark(entry);
  return cells;
}

/** Returns a row of headings, and then a row for each resource. The resources must all be of one kind. */
export function rowsOf(entries: readonly Entry[]): string[][] {
  const rows = entries.map(columnsOf);
  const [first] = rows;
  if (first === undefined) return [];
  return [Object.keys(first), ...rows.map((row) => Object.values(row))];
}
