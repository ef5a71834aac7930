// A unit that keeps dying runs at many of the moments when it is looked at. Its history tells it from one that works.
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

type Ending = Readonly<{ way: keyof typeof SHORT_RUN_MS; lastedMs: number; cause?: string | undefined }>;

type History = Readonly<{
  last: UnitStatus;
  /** The run whose end was counted last, by the time at which it started. */
  countedRun?: number | undefined;
  /** How many runs in a row have ended. */
  endings: number;
  ending?: Ending | undefined;
}>;

/** `waiting` is true after a single crash, which may be all there is to it. */
export type Unsteadiness = Readonly<{ message: string; waiting: boolean }>;

/** How the unit's last run has ended, or the run before the present one, unless that has been counted. */
function endingOf(status: UnitStatus, before: History | undefined): Ending | undefined {
  const { lastRun, failure, restarts = 0 } = status;
  const earlierRun = before?.last.lastRun;
  if (lastRun === undefined) return undefined;
  if (isUp(status)) {
    const isCounted = earlierRun !== undefined && before?.countedRun === earlierRun.startedAtMs;
    if (restarts === 0 || earlierRun?.startedAtMs === lastRun.startedAtMs || isCounted) return undefined;
    return { way: "restarted", lastedMs: earlierRun ? lastRun.startedAtMs - earlierRun.startedAtMs : 0 };
  }
  if (before?.countedRun === lastRun.startedAtMs) return undefined;
  const { lastedMs } = lastRun;
  if (hasCrashed(status)) return { way: failure ? "crashed" : "restarted", lastedMs, cause: failure };
  return status.isIdle && before !== undefined ? { way: "ended", lastedMs } : undefined;
}

function follow(before: History | undefined, status: UnitStatus): History {
  const ending = endingOf(status, before);
  if (ending === undefined) return { endings: 0, ...before, last: status };
  const countedRun = isUp(status) ? undefined : status.lastRun?.startedAtMs;
  if (ending.lastedMs < SHORT_RUN_MS[ending.way])
    return { last: status, countedRun, endings: (before?.endings ?? 0) + 1, ending };
  return { last: status, countedRun, endings: ending.way === "crashed" ? 1 : 0, ending };
}

export function describeCrashLoop(cause: string | undefined): string {
  return `it does not stay up${cause ? ` (${cause})` : ""}; its journal may say why`;
}

function judge({ last, endings, ending }: History): Unsteadiness | undefined {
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
  #histories = new Map<string, History>();

  /** Takes one look at all such units, and returns those that are not steady. */
  record(statuses: ReadonlyMap<string, UnitStatus>): Map<string, Unsteadiness> {
    const histories = new Map<string, History>();
    const unsteady = new Map<string, Unsteadiness>();
    for (const [unit, status] of statuses) {
      const history = follow(this.#histories.get(unit), status);
      const verdict = judge(history);
      if (verdict) unsteady.set(unit, verdict);
      // Once it is steady again, a later crash counts as its first.
      const hasRecovered = verdict === undefined && history.endings > 1;
      histories.set(unit, hasRecovered ? { last: status, endings: 0 } : history);
    }
    this.#histories = histories;
    return unsteady;
  }

  /** The profile has changed, which may have mended them. Each has to stay up as after a single crash. */
  forgive(): void {
    for (const [unit, history] of this.#histories)
      this.#histories.set(unit, { ...history, endings: Math.min(history.endings, 1) });
  }
}
