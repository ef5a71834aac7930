import { DeletePolicy } from "../../../../../libs/api/index.js";
import { compareText, groupBy } from "../../../../../libs/base/order.js";
import { DELETION_RANKS, type Member } from "../facts/facts.js";

type DeletionCandidate = Pick<Member, "name" | "zone" | "createdAt" | "standing">;

/** A machine of unknown age counts as brand new. */
export function createdAtMs({ createdAt }: DeletionCandidate): number {
  return createdAt?.getTime() ?? Number.MAX_SAFE_INTEGER;
}

function byAge<T extends DeletionCandidate>(candidates: readonly T[], isOldestFirst: boolean): T[] {
  // A machine of unknown health ranks with the healthy ones.
  const rank = ({ standing }: T): number => DELETION_RANKS.indexOf(standing === "unsure" ? "fine" : standing);
  return candidates.toSorted((a, b) => {
    if (rank(a) !== rank(b)) return rank(a) - rank(b);
    // Age only decides among the machines that have no other reason to go.
    if (rank(a) < DELETION_RANKS.indexOf("fine")) return 0;
    return isOldestFirst ? createdAtMs(a) - createdAtMs(b) : createdAtMs(b) - createdAtMs(a);
  });
}

/** Within each standing, every machine comes from the zone that is fullest by then. */
function byZoneBalance<T extends DeletionCandidate>(
  candidates: readonly T[],
  group: readonly DeletionCandidate[],
  amount: number,
): T[] {
  const zoneSizes = new Map([...groupBy(group, ({ zone }) => zone)].map(([zone, machines]) => [zone, machines.length]));
  const sizeOf = (zone: string): number => zoneSizes.get(zone) ?? 0;
  const leaving: T[] = [];
  for (const standing of DELETION_RANKS) {
    const alike = candidates.filter((candidate) => candidate.standing === standing);
    const zones = [...groupBy(alike, ({ zone }) => zone)].map(([name, machines]) => ({ name, machines }));
    while (leaving.length < amount) {
      const [fullest] = zones
        .filter(({ machines }) => machines.length > 0)
        .sort((a, b) => sizeOf(b.name) - sizeOf(a.name));
      const machine = fullest?.machines.shift();
      if (machine === undefined) break;
      zoneSizes.set(machine.zone, sizeOf(machine.zone) - 1);
      leaving.push(machine);
    }
  }
  return leaving;
}

/** Picks machines to remove. `group` is every machine that counts towards the zones, the candidates included. */
export function chooseLeaving<T extends DeletionCandidate>(
  candidates: readonly T[],
  group: readonly DeletionCandidate[],
  amount: number,
  policy: DeletePolicy,
): T[] {
  if (amount <= 0) return [];
  const byName = candidates.toSorted((a, b) => compareText(a.name, b.name));
  if (policy !== DeletePolicy.OLDEST && policy !== DeletePolicy.NEWEST) return byZoneBalance(byName, group, amount);
  return byAge(byName, policy === DeletePolicy.OLDEST).slice(0, amount);
}
