import type { Machine, Subnet } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { compareText, sortedByName } from "../../../libs/base/order.js";
import { isErrorValue } from "../../../libs/model/machine/known-values.js";
import { spacesOf } from "./spaces.js";

/** Returns those of the offered zones that a machine's spec allows, and in which each of its spaces has a subnet. */
export function zonesFor(
  { spec }: Whole<Machine>,
  offered: readonly string[],
  subnets: readonly Whole<Subnet>[],
): string[] {
  function spaceExistsIn(space: string, zone: string): boolean {
    const inSpace = subnets.filter((subnet) => subnet.spec.space === space && subnet.spec.provider === spec.provider);
    // A space with no subnet is an error of its own, which the start reports.
    if (inSpace.length === 0) return true;
    return inSpace.some((subnet) => subnet.spec.zones.length === 0 || subnet.spec.zones.includes(zone));
  }

  const allowed = offered.filter((zone) => spec.zones.length === 0 || spec.zones.includes(zone));
  return allowed.filter((zone) => spacesOf(spec).every((space) => spaceExistsIn(space, zone)));
}

/** Whether a machine is still to be started, and has no zone yet. A container is wherever its host is. */
export function needsZone({ metadata, spec, status }: Whole<Machine>): boolean {
  const willNotStart = metadata.deletingSince || status.releasing || isErrorValue(status.instance?.value);
  return status.zone === "" && status.instanceId === "" && !spec.container && !willNotStart;
}

/** Machines with the same key are spread over the zones together. */
export function spreadKey({ metadata, spec }: Whole<Machine>): string {
  return `${metadata.project}/${spec.provider}/${spec.distributionGroup}`;
}

/** Counts the machines in each zone: all of them, and the peers of a machine, which have its owner and its version. */
class ZoneLoad {
  readonly #counts = new Map<string, number>();

  add(zone: string, machine: Whole<Machine>): void {
    for (const key of [zone, this.#peersKey(zone, machine)]) this.#counts.set(key, this.#count(key) + 1);
  }

  /** Sorts the zone that suits the machine better first. */
  compare(a: string, b: string, machine: Whole<Machine>): number {
    const byPeers = this.#count(this.#peersKey(a, machine)) - this.#count(this.#peersKey(b, machine));
    return byPeers || this.#count(a) - this.#count(b) || compareText(a, b);
  }

  #count(key: string): number {
    return this.#counts.get(key) ?? 0;
  }

  #peersKey(zone: string, { metadata, spec }: Whole<Machine>): string {
    return `${zone}/${metadata.owner?.uid}/${spec.versions?.kubelet}`;
  }
}

/**
 * Chooses a zone for each machine of one group that needs one. The best zone has the fewest machines of the same owner
 * and version, so that a group also ends up balanced after all its machines have been replaced. Next comes the zone
 * with the fewest of the whole group. Ties go by name, for machines and for zones, so that an apply does what its plan
 * showed.
 */
export function placeGroup(
  group: readonly Whole<Machine>[],
  zones: readonly string[],
  subnets: readonly Whole<Subnet>[] = [],
): Map<Whole<Machine>, string> {
  const load = new ZoneLoad();
  const staying = group.filter(({ metadata }) => metadata.deletingSince === undefined);
  for (const machine of staying) load.add(machine.status.zone, machine);

  const placed = new Map<Whole<Machine>, string>();
  for (const machine of sortedByName(staying.filter(needsZone))) {
    const eligible = zonesFor(machine, zones, subnets);
    const untried = eligible.filter((zone) => !machine.status.attempts?.failedZones.includes(zone));
    const candidates = untried.length > 0 ? untried : eligible;
    const [emptiest] = candidates.sort((a, b) => load.compare(a, b, machine));
    if (emptiest === undefined) continue;
    load.add(emptiest, machine);
    placed.set(machine, emptiest);
  }
  return placed;
}
