import { conditionOf, converges, HELD, isCurrent, READY } from "../../libs/api/conditions.js";
import { ConditionStatus } from "../../libs/api/index.js";
import { type AnyResource, type Entry, isKind, kinds } from "../../libs/api/kinds.js";
import { formatAge } from "../../libs/api/units.js";
import { kindColumns } from "../../libs/model/kinds/table.js";

export function age(since: Date | undefined): string {
  return formatAge(since, Date.now());
}

/** `Ready`, or the reason and message of what it waits for. */
export function stateOf(resource: AnyResource): string {
  const ready = conditionOf(resource, READY);
  if (ready === undefined || !isCurrent(resource)) return resource.metadata.deletingSince ? "Deleting" : "Pending";
  if (ready.status !== ConditionStatus.TRUE) return `${ready.reason}: ${ready.message}`;
  return resource.metadata.deletingSince ? "Deleting" : ready.reason === HELD ? `Ready, ${ready.message}` : "Ready";
}

export function simulatedMark(entry: Entry): string {
  const simulated = isKind(entry, kinds.host)
    ? entry.resource.status.facts?.simulated
    : (entry.resource.status as { simulated?: boolean } | undefined)?.simulated;
  return simulated ? " (simulated)" : "";
}

/** One row of a table, by heading. */
export function columnsOf(entry: Entry): Record<string, string> {
  const { resource } = entry;
  return {
    NAME: resource.metadata.name,
    ...Object.fromEntries(
      Object.entries(kindColumns(entry, Date.now())).map(([heading, value]) => [heading, String(value) || "-"]),
    ),
    AGE: age(resource.metadata.createdAt),
    ...(converges(resource) && { STATE: stateOf(resource) + simulatedMark(entry) }),
  };
}

export function rowsOf(entries: readonly Entry[]): string[][] {
  const rows = entries.map(columnsOf);
  return rows[0] ? [Object.keys(rows[0]), ...rows.map((row) => Object.values(row))] : [];
}
