// Describes what a drain is waiting for, as `oakum why` shows it.
import { groupBy } from "../../../../../libs/base/order.js";
import { listSome } from "../../../../../libs/base/text.js";
import { EVICTION_REFUSED } from "../../../../../libs/model/kubernetes/unfinished.js";
import type { Pod } from "../clients/api-objects.js";
import type { Eviction } from "./evict.js";
import type { Round } from "./plan-round.js";
import { nameOf } from "./pods.js";

const MAX_REASONS = 5;
const MAX_NAMES = 3;

const listNames = (pods: readonly Pod[]): string => listSome(pods.map(nameOf), MAX_NAMES);

/** Pods with the same reason share a clause, so that a budget with many pods does not hide the other budgets. */
function describeObstacles(evictions: readonly Eviction[]): string[] {
  const obstacles = evictions.filter(({ outcome }) => outcome !== "accepted");
  const clauses = [...groupBy(obstacles, ({ reason }) => reason)].map(([reason, group]) => {
    const pods = group.map(({ pod }) => pod);
    const others = pods.length > 1 ? ` (also ${listNames(pods.slice(1))})` : "";
    return `the pod ${listNames(pods.slice(0, 1))}${EVICTION_REFUSED}${reason}${others}`;
  });
  if (clauses.length <= MAX_REASONS) return clauses;
  return [...clauses.slice(0, MAX_REASONS), `and ${clauses.length - MAX_REASONS} more such reasons`];
}

/** Returns an empty string if the drain is waiting for no pod. */
export function describeRound(
  { ending, completing, irreplaceable, later }: Round,
  evictions: readonly Eviction[],
): string {
  const evicted = evictions.filter(({ outcome }) => outcome === "accepted").map(({ pod }) => pod);
  const clause = (label: string, pods: readonly Pod[]): string[] =>
    pods.length > 0 ? [`${label}: ${listNames(pods)}`] : [];
  return [
    ...describeObstacles(evictions),
    ...clause("evicted, and not ended yet", [...ending, ...evicted]),
    ...clause("not completed yet", completing),
    ...clause("no controller would make these again, so delete them or give them a drain rule", irreplaceable),
    ...clause("later in the order", later),
  ].join("; ");
}
