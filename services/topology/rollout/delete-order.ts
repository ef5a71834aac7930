import { conditionOf, HELD, isReady, READY } from "../../../libs/api/conditions.js";
import type { Machine } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { groupBy, sortedByName } from "../../../libs/base/order.js";

/**
 * Picks machines to remove from a group: those that are not ready, then from the fullest zone, then
 * by name; held ones last, as someone is at work on them. `group` is every machine that counts towards the zones, the candidates included.
 */
export function chooseLeaving(
  candidates: readonly Whole<Machine>[],
  group: readonly Whole<Machine>[],
  amount: number,
): Whole<Machine>[] {
  const zoneOf = (machine: Whole<Machine>): string => machine.status.zone;
  const sizes = new Map([...groupBy(group, zoneOf)].map(([zone, machines]) => [zone, machines.length]));
  const size = (zone: string): number => sizes.get(zone) ?? 0;
  const leaving: Whole<Machine>[] = [];
  const inOrder = sortedByName(candidates);
  const tierOf = (machine: Whole<Machine>): number =>
    conditionOf(machine, READY)?.reason === HELD ? 2 : Number(isReady(machine));
  for (const tier of [0, 1, 2].map((rank) => inOrder.filter((machine) => tierOf(machine) === rank))) {
    const byZone = [...groupBy(tier, zoneOf)];
    while (leaving.length < amount) {
      const [fullest] = byZone.filter(([, machines]) => machines.length > 0).sort(([a], [b]) => size(b) - size(a));
      const machine = fullest?.[1].shift();
      if (machine === undefined) break;
      sizes.set(zoneOf(machine), size(zoneOf(machine)) - 1);
      leaving.push(machine);
    }
  }
  return leaving;
}
