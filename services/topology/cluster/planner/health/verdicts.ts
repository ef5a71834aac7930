import { type Condition, ConditionStatus, type HealthCheck } from "../../../../../libs/api/index.js";
import { durationMs, formatDuration } from "../../../../../libs/api/units.js";
import { parseRange, resolveAmount } from "../../../../../libs/model/cluster/amounts.js";

export type HealthFacts = Readonly<{
  /** This is false while the cluster is still coming up, or nothing can be seen of its nodes. */
  canTell: boolean;
  /** A failure that its provider calls terminal. */
  failure: string | undefined;
  node: "none" | "gone" | "present";
  /**
   * The times before which the machine could not get a Node, such as its creation. The startup timeout runs from the
   * last.
   */
  startedAt: readonly (Date | undefined)[];
  conditions: readonly Condition[];
}>;

export type MachineHealth = Readonly<{
  verdict: "healthy" | "unhealthy" | "undecided";
  cause: string;
  /** How long until a timeout makes the machine unhealthy, if one is running. */
  leftMs?: number;
}>;

export const UNDECIDED: MachineHealth = { verdict: "undecided", cause: "" };

const DEFAULT_STARTUP_MS = 600_000;

const STATUS_NAMES: Readonly<Record<ConditionStatus, string>> = {
  [ConditionStatus.UNSPECIFIED]: "",
  [ConditionStatus.TRUE]: "True",
  [ConditionStatus.FALSE]: "False",
  [ConditionStatus.UNKNOWN]: "Unknown",
};

function unhealthyAfter(leftMs: number, cause: string): MachineHealth {
  return leftMs < 0 ? { verdict: "unhealthy", cause } : { verdict: "undecided", cause, leftMs };
}

function judgeStartup(check: HealthCheck, { startedAt }: HealthFacts, nowMs: number): MachineHealth {
  const limitMs = check.startupTimeout ? durationMs(check.startupTimeout) : DEFAULT_STARTUP_MS;
  if (limitMs === 0) return UNDECIDED;
  const fromMs = Math.max(...startedAt.map((date) => date?.getTime() ?? Number.NEGATIVE_INFINITY));
  const cause = `JoinClusterTimeoutError: it has not come up within ${formatDuration(limitMs)}`;
  return unhealthyAfter(fromMs + limitMs - nowMs, cause);
}

function judgeConditions(check: HealthCheck, { conditions }: HealthFacts, nowMs: number): MachineHealth {
  const matches = check.unhealthyConditions.flatMap(({ type, status, timeout }) => {
    const condition = conditions.find((other) => other.type === type);
    if (condition?.status !== status) return [];
    const cause = `${type} is ${STATUS_NAMES[status]} for more than ${formatDuration(durationMs(timeout))}`;
    const sinceMs = condition.since?.getTime() ?? nowMs;
    return [{ cause, leftMs: sinceMs + durationMs(timeout) - nowMs }];
  });
  const [soonest] = matches.sort((a, b) => a.leftMs - b.leftMs);
  return soonest ? unhealthyAfter(soonest.leftMs, soonest.cause) : { verdict: "healthy", cause: "" };
}

export function judgeHealth(check: HealthCheck, facts: HealthFacts, nowMs: number): MachineHealth {
  if (!facts.canTell) return UNDECIDED;
  if (facts.failure !== undefined) return { verdict: "unhealthy", cause: facts.failure };
  if (facts.node === "gone") return { verdict: "unhealthy", cause: "its Node is gone" };
  return facts.node === "none" ? judgeStartup(check, facts, nowMs) : judgeConditions(check, facts, nowMs);
}

/**
 * When more than half of a group fails together, the cause is seldom in the machines. A lone one can still be replaced.
 */
function maxUnhealthyOf(setting: string, machines: number): number {
  return setting === "" ? Math.max(1, Math.floor(machines / 2)) : resolveAmount(setting, machines, Math.floor);
}

/** Whether few enough machines are unhealthy for repairs to go ahead. Those that are undecided count as unhealthy. */
export function unhealthyAllowance(
  { maxUnhealthy, unhealthyRange }: Pick<HealthCheck, "maxUnhealthy" | "unhealthyRange">,
  machines: number,
  healthy: number,
): Readonly<{ allowed: boolean; remaining: number }> {
  const [min, max] = parseRange(unhealthyRange) ?? [0, maxUnhealthyOf(maxUnhealthy, machines)];
  const unhealthy = machines - healthy;
  const allowed = min <= unhealthy && unhealthy <= max;
  return { allowed, remaining: allowed ? max - unhealthy : 0 };
}
