import { DeletePolicy } from "../../../libs/api/index.js";
import { compareText, groupBy } from "../../../libs/base/order.js";

/** `unsure` is unavailable with nothing known to be wrong. */
const STANDINGS = ["deleting", "marked", "unhealthy", "unsure", "fine", "held"] as const;

export type Candidate = Readonly<{
  name: string;
  zone: string;
  createdAt: Date | undefined;
  standing: (typeof STANDINGS)[number];
}>;

/** Picks machines to remove. `group` is every machine that counts towards the zones, the candidates included. */
export function chooseLeaving<T extends Candidate>(
  candidates: readonly T[],
  group: readonly Candidate[],
  amount: number,
  policy: DeletePolicy,
): T[] {
  if (amount <= 0) return [];
  const byName = [...candidates].sort((a, b) => compareText(a.name, b.name));
  if (policy === DeletePolicy.OLDEST || policy === DeletePolicy.NEWEST) {
    // Unknown is not unhealthy. An unknown age counts as brand new.
    const rank = ({ standing }: T): number => STANDINGS.indexOf(standing === "unsure" ? "fine" : standing);
    const bornMs = ({ createdAt }: T): number => createdAt?.getTime() ?? Number.MAX_SAFE_INTEGER;
    const byAge = (a: T, b: T): number =>
      rank(a) < STANDINGS.indexOf("fine") ? 0 : (bornMs(a) - bornMs(b)) * (policy === DeletePolicy.OLDEST ? 1 : -1);
    return byName.sort((a, b) => rank(a) - rank(b) || byAge(a, b)).slice(0, amount);
  }

  const sizes = new Map([...groupBy(group, ({ zone }) => zone)].map(([zone, machines]) => [zone, machines.length]));
  const size = (zone: string): number => sizes.get(zone) ?? 0;
  const leaving: T[] = [];
  for (const tier of STANDINGS) {
    const byZone = [
      ...groupBy(
        byName.filter(({ standing }) => standing === tier),
        ({ zone }) => zone,
      ),
    ];
    while (leaving.length < amount) {
      const [fullest] = byZone.filter(([, machines]) => machines.length > 0).sort(([a], [b]) => size(b) - size(a));
      const machine = fullest?.[1].shift();
      if (machine === undefined) break;
      sizes.set(machine.zone, size(machine.zone) - 1);
      leaving.push(machine);
    }
  }
  return leaving;
}
