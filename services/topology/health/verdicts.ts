import type { Condition, HealthCheck } from "../../../libs/api/index.js";
import { parseRange, resolveAmount } from "../../../libs/blueprint/amounts.js";
import { durationMs, formatDuration } from "../../../libs/manifest/units.js";

export type HealthFacts = Readonly<{
  /** False while the cluster is still coming up, or nothing can be seen of its nodes. */
  canTell: boolean;
  /** A terminal one. */
  failure: string | undefined;
  node: "none" | "gone" | "present";
  /** What the machine could not get a node before: its creation, its instance, its cluster's start, its turn. */
  startedAt: readonly (Date | undefined)[];
  conditions: readonly Condition[];
}>;

export type Health = Readonly<{ verdict: "healthy" | "unhealthy" | "undecided"; cause: string; leftMs?: number }>;

const DEFAULT_STARTUP_MS = 600_000;

export function judgeHealth(
  check: HealthCheck,
  { canTell, failure, node, startedAt, conditions }: HealthFacts,
  nowMs: number,
): Health {
  if (!canTell) return { verdict: "undecided", cause: "" };
  if (failure !== undefined) return { verdict: "unhealthy", cause: failure };
  if (node === "gone") return { verdict: "unhealthy", cause: "its Node is gone" };
  const timed = (cause: string, leftMs: number): Health =>
    leftMs < 0 ? { verdict: "unhealthy", cause } : { verdict: "undecided", cause, leftMs };
  if (node === "none") {
    const limitMs = check.startupTimeout ? durationMs(check.startupTimeout) : DEFAULT_STARTUP_MS;
    const fromMs = Math.max(...startedAt.map((date) => date?.getTime() ?? Number.NEGATIVE_INFINITY));
    const cause = `JoinClusterTimeoutError: it has not come up within ${formatDuration(limitMs)}`;
    return limitMs === 0 ? { verdict: "undecided", cause: "" } : timed(cause, fromMs + limitMs - nowMs);
  }
  const matches = check.unhealthyConditions.flatMap(({ type, status, timeout }) => {
    const condition = conditions.find((other) => other.type === type);
    if (condition?.status !== status) return [];
    const cause = `${type} is ${["", "True", "False", "Unknown"][status]} for more than ${formatDuration(durationMs(timeout))}`;
    return [{ cause, leftMs: (condition.since?.getTime() ?? nowMs) + durationMs(timeout) - nowMs }];
  });
  const [first] = matches.sort((a, b) => a.leftMs - b.leftMs);
  return first ? timed(first.cause, first.leftMs) : { verdict: "healthy", cause: "" };
}

/** When more than half of a group fails together, the cause is seldom in the machines. A lone one can still be replaced. */
function maxUnhealthyOf(setting: string, machines: number): number {
  return setting === "" ? Math.max(1, Math.floor(machines / 2)) : resolveAmount(setting, machines, Math.floor);
}

/** Machines that are undecided count too. */
export function brake(
  { maxUnhealthy, unhealthyRange }: Pick<HealthCheck, "maxUnhealthy" | "unhealthyRange">,
  machines: number,
  healthy: number,
): Readonly<{ allowed: boolean; remaining: number }> {
  const [least, most] = parseRange(unhealthyRange) ?? [0, maxUnhealthyOf(maxUnhealthy, machines)];
  const allowed = least <= machines - healthy && machines - healthy <= most;
  return { allowed, remaining: allowed ? most - (machines - healthy) : 0 };
}
