// A unit in a crash loop is often running at the moment when it is observed, so only its history shows the loop.
import { hasCrashed, isUp, type UnitStatus } from "../host/unit-status.js";

/** For how long a unit has to stay up after it has crashed. */
const PROBATION_MS = 10_000;

/** A run that ends sooner than this, in this way, is a sign of a crash loop. */
const SHORT_RUN_MS = {
  crashed: 300_000,
  /** systemd has started it again, and it may be a worker that is meant to end now and then. */
  restarted: 60_000,
  /** It may have been stopped by hand. */
  ended: 10_000,
};

type RunEnding = Readonly<{ way: keyof typeof SHORT_RUN_MS; lastedMs: number; cause?: string | undefined }>;

type UnitHistory = Readonly<{
  last: UnitStatus;
  /** The run whose end was counted last, by the time at which it started. */
  countedRun?: number | undefined;
  /** How many runs in a row have ended. */
  endings: number;
  ending?: RunEnding | undefined;
}>;

/** `waiting` is true after a single crash, which may be all there is to it. */
export type Unsteadiness = Readonly<{ message: string; waiting: boolean }>;

/**
 * For a unit that is up: returns the ending of its previous run, if systemd has restarted it since the last
 * observation.
 */
function restartOf({ lastRun, restarts = 0 }: UnitStatus, before: UnitHistory | undefined): RunEnding | undefined {
  const earlierRun = before?.last.lastRun;
  if (lastRun === undefined || restarts === 0) return undefined;
  if (earlierRun === undefined) return { way: "restarted", lastedMs: 0 };

  const isKnown = earlierRun.startedAtMs === lastRun.startedAtMs || earlierRun.startedAtMs === before?.countedRun;
  return isKnown ? undefined : { way: "restarted", lastedMs: lastRun.startedAtMs - earlierRun.startedAtMs };
}

/** Returns how a run of the unit has ended, if there is such an ending that has not been counted yet. */
function endingOf(status: UnitStatus, before: UnitHistory | undefined): RunEnding | undefined {
  if (isUp(status)) return restartOf(status, before);

  const { lastRun, failure } = status;
  if (lastRun === undefined || before?.countedRun === lastRun.startedAtMs) return undefined;
  const { lastedMs } = lastRun;
  if (hasCrashed(status)) return { way: failure ? "crashed" : "restarted", lastedMs, cause: failure };
  return status.isIdle && before !== undefined ? { way: "ended", lastedMs } : undefined;
}

function extendHistory(before: UnitHistory | undefined, status: UnitStatus): UnitHistory {
  const ending = endingOf(status, before);
  if (ending === undefined) return { endings: 0, ...before, last: status };
  const countedRun = isUp(status) ? undefined : status.lastRun?.startedAtMs;
  if (ending.lastedMs < SHORT_RUN_MS[ending.way]) {
    return { last: status, countedRun, endings: (before?.endings ?? 0) + 1, ending };
  }
  // After a long run the count starts anew, and only a crash counts at all.
  return { last: status, countedRun, endings: ending.way === "crashed" ? 1 : 0, ending };
}

export function describeCrashLoop(cause: string | undefined): string {
  return `it does not stay up${cause ? ` (${cause})` : ""}; its journal may say why`;
}

function judge({ last, endings, ending }: UnitHistory): Unsteadiness | undefined {
  if (ending === undefined || endings === 0) return undefined;
  const upForMs = isUp(last) ? (last.lastRun?.lastedMs ?? 0) : 0;
  if (endings > 1) {
    const isSteady = upForMs >= Math.max(PROBATION_MS, 2 * ending.lastedMs);
    return isSteady ? undefined : { message: describeCrashLoop(ending.cause), waiting: false };
  }
  if (ending.way === "ended" || upForMs >= PROBATION_MS) return undefined;
  const cause = ending.cause ? ` (${ending.cause})` : "";
  return { message: `it has ended${cause}, and has to stay up for ${PROBATION_MS / 1000}s`, waiting: true };
}

/** Follows the units that are meant to keep running. Nothing here touches the host. */
export class CrashHistory {
  #histories = new Map<string, UnitHistory>();

  /** Records one observation of all such units, and returns those that are not steady. */
  record(statuses: ReadonlyMap<string, UnitStatus>): Map<string, Unsteadiness> {
    const histories = new Map<string, UnitHistory>();
    const unsteady = new Map<string, Unsteadiness>();
    for (const [unit, status] of statuses) {
      const history = extendHistory(this.#histories.get(unit), status);
      const verdict = judge(history);
      if (verdict) unsteady.set(unit, verdict);
      // Once it is steady again, a later crash counts as its first.
      const hasRecovered = verdict === undefined && history.endings > 1;
      histories.set(unit, hasRecovered ? { last: status, endings: 0 } : history);
    }
    this.#histories = histories;
    return unsteady;
  }

  /**
   * Called when the profile has changed, which may have fixed the units. Each has to stay up as after a single crash.
   */
  forgive(): void {
    for (const [unit, history] of this.#histories) {
      this.#histories.set(unit, { ...history, endings: Math.min(history.endings, 1) });
    }
  }
}
