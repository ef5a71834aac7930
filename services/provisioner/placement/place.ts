import type { Machine, Subnet } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { compareText, sortedByName } from "../../../libs/base/order.js";
import { isErrorValue } from "../../../libs/model/machine/known-values.js";
import { spacesOf } from "./spaces.js";

/** Those that its spec allows, and in which each space that it needs has a subnet. */
export function zonesFor(
  { spec }: Whole<Machine>,
  offered: readonly string[],
  subnets: readonly Whole<Subnet>[],
): string[] {
  const reaches = (space: string, zone: string): boolean => {
    const own = subnets.filter((subnet) => subnet.spec.space === space && subnet.spec.provider === spec.provider);
    // A space with no subnet is an error of its own, which the start reports.
    return own.length === 0 || own.some((subnet) => subnet.spec.zones.length === 0 || subnet.spec.zones.includes(zone));
  };
  return offered.filter(
    (zone) =>
      (spec.zones.length === 0 || spec.zones.includes(zone)) && spacesOf(spec).every((space) => reaches(space, zone)),
  );
}

export function needsZone({ metadata, spec, status }: Whole<Machine>): boolean {
  const isOver = metadata.deletingSince || status.releasing || isErrorValue(status.instance?.value);
  return status.zone === "" && status.instanceId === "" && !spec.container && !isOver;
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
export function placeGroup(
  group: readonly Whole<Machine>[],
  zones: readonly string[],
  subnets: readonly Whole<Subnet>[] = [],
): Map<Whole<Machine>, string> {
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
  for (const machine of sortedByName(staying.filter(needsZone))) {
    const eligible = zonesFor(machine, zones, subnets);
    const untried = eligible.filter((zone) => !machine.status.attempts?.failedZones.includes(zone));
    const [emptiest] = (untried.length > 0 ? untried : eligible).sort(
      (a, b) => size(ownerIn(a, machine)) - size(ownerIn(b, machine)) || size(a) - size(b) || compareText(a, b),
    );
    if (emptiest === undefined) continue;
    countIn(emptiest, machine);
    placed.set(machine, emptiest);
  }
  return placed;
}
