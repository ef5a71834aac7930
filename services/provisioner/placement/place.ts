import type { Machine } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { sortedByName } from "../../../libs/base/order.js";

/** Machines with the same key are spread together. */
export function spreadKey({ metadata, spec }: Whole<Machine>): string {
  return `${metadata.project}/${spec.provider}/${spec.distributionGroup}`;
}

/**
 * Gives each machine of one group that has no zone the one with the fewest of the group. Ties go by
 * name, for machines and for zones, so that a plan is kept.
 */
export function placeGroup(group: readonly Whole<Machine>[], zones: readonly string[]): Map<Whole<Machine>, string> {
  const staying = group.filter(({ metadata }) => metadata.deletingSince === undefined);
  const tallies = [...zones]
    .sort()
    .map((zone) => ({ zone, size: staying.filter((m) => m.status.zone === zone).length }));
  const placed = new Map<Whole<Machine>, string>();
  if (tallies.length === 0) return placed;
  for (const machine of sortedByName(staying.filter(({ status }) => status.zone === "" && status.instanceId === ""))) {
    const emptiest = tallies.reduce((best, tally) => (tally.size < best.size ? tally : best));
    emptiest.size++;
    placed.set(machine, emptiest.zone);
  }
  return placed;
}
