import type { Machine } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { compareText, sortedByName } from "../../../libs/base/order.js";

export function zonesFor({ spec }: Whole<Machine>, offered: readonly string[]): string[] {
  return offered.filter((zone) => spec.zones.length === 0 || spec.zones.includes(zone));
}

/** Machines with the same key are spread together. */
export function spreadKey({ metadata, spec }: Whole<Machine>): string {
  return `${metadata.project}/${spec.provider}/${spec.distributionGroup}`;
}

/**
 * Gives a zone to each machine of one group that has none: the one with the fewest machines of the
 * same owner and version, so that a group ends up balanced after a replacement too; then with the
 * fewest of the whole group. Ties go by name, for machines and for zones, so that a plan is kept.
 */
export function placeGroup(group: readonly Whole<Machine>[], zones: readonly string[]): Map<Whole<Machine>, string> {
  const sizes = new Map<string, number>();
  const ownerIn = (zone: string, { metadata, spec }: Whole<Machine>): string =>
    `${zone}/${metadata.owner?.uid}/${spec.versions?.kubelet}`;
  const size = (key: string): number => sizes.get(key) ?? 0;
  const countIn = (zone: string, machine: Whole<Machine>): void => {
    for (const key of [zone, ownerIn(zone, machine)]) sizes.set(key, size(key) + 1);
  };
  const staying = group.filter(({ metadata }) => metadata.deletingSince === undefined);
  for (const machine of staying) countIn(machine.status.zone, machine);

  const placed = new Map<Whole<Machine>, string>();
  for (const machine of sortedByName(staying.filter(({ status }) => status.zone === "" && status.instanceId === ""))) {
    const [emptiest] = zonesFor(machine, zones).sort(
      (a, b) => size(ownerIn(a, machine)) - size(ownerIn(b, machine)) || size(a) - size(b) || compareText(a, b),
    );
    if (emptiest === undefined) continue;
    countIn(emptiest, machine);
    placed.set(machine, emptiest);
  }
  return placed;
}
