import type { TrialTimes } from "../../../../libs/model/profile/trial-times.js";
import type { Check } from "./checks.js";

/** What stops working this often will not settle, though it is never down for long. */
const MAX_LAPSES = 3;

export type Failed = Check & Readonly<{ failure: string }>;

export type SoakVerdict =
  | Readonly<{ kind: "passed" }>
  | Readonly<{ kind: "waiting"; failing: Failed | undefined }>
  | Readonly<{ kind: "failed"; failed: Failed[] }>;

type History = Readonly<{ last: Check; lapses: number; failingSinceMs: number | undefined }>;

const isFailing = (check: Check): check is Failed => check.failure !== undefined;

/** Judges a series of looks at a host's checks. Time is an argument, and nothing here touches the host. */
export class Soak {
  #histories = new Map<string, History>();
  #passingSinceMs: number | undefined;

  /** The host has been changed again, so the time for which it has worked starts anew. */
  interrupt(): void {
    this.#passingSinceMs = undefined;
  }

  judge(checks: readonly Check[], times: TrialTimes, nowMs: number): SoakVerdict {
    this.#histories = new Map(checks.map((check) => [check.id, this.#follow(check, nowMs)]));
    const failing = checks.find(isFailing);
    this.#passingSinceMs = failing ? undefined : (this.#passingSinceMs ?? nowMs);
    if (this.#passingSinceMs !== undefined && nowMs - this.#passingSinceMs >= times.minReadyMs)
      return { kind: "passed" };

    const failed = [...this.#histories.values()].flatMap(({ last, lapses, failingSinceMs = nowMs }): Failed[] => {
      if (isFailing(last) && (lapses >= MAX_LAPSES || nowMs - failingSinceMs >= times.startupTimeoutMs)) return [last];
      return lapses >= MAX_LAPSES ? [{ ...last, failure: `it has stopped working ${lapses} times` }] : [];
    });
    return failed.length > 0 ? { kind: "failed", failed } : { kind: "waiting", failing };
  }

  #follow(check: Check, nowMs: number): History {
    const before = this.#histories.get(check.id);
    // systemd may restart a service between two looks, which only the id of its run shows.
    const hasLapsed =
      before !== undefined && !isFailing(before.last) && (isFailing(check) || check.run !== before.last.run);
    if (hasLapsed) this.interrupt();
    return {
      last: check,
      lapses: (before?.lapses ?? 0) + Number(hasLapsed),
      failingSinceMs: isFailing(check) ? (before?.failingSinceMs ?? nowMs) : undefined,
    };
  }
}
