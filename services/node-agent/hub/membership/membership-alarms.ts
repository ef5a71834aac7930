import type { Verdict } from "../../../../libs/api/conditions.js";
import { ALARMS } from "./plan-api-address.js";

/**
 * Reports can cross during a hand-over, and a crashed holder counts until its silence is noticed. Neither lasts this
 * long.
 */
const ALARM_AFTER_MS = 15_000;

type Trouble = { readonly reason: string; readonly sinceMs: number; isReported: boolean };

/**
 * Decides when a problem with a cluster's API address has lasted long enough for a warning event. Each is reported
 * once.
 */
export class AddressAlarms {
  readonly #troubles = new Map<string, Trouble>();

  /** Records a cluster's latest verdict. Returns the time until a warning is due, or undefined if none is pending. */
  update(clusterKey: string, verdict: Verdict | undefined, nowMs: number): number | undefined {
    if (verdict === undefined || !ALARMS.includes(verdict.reason)) {
      this.forget(clusterKey);
      return undefined;
    }
    let trouble = this.#troubles.get(clusterKey);
    if (trouble?.reason !== verdict.reason) {
      trouble = { reason: verdict.reason, sinceMs: nowMs, isReported: false };
      this.#troubles.set(clusterKey, trouble);
    }
    return trouble.isReported ? undefined : trouble.sinceMs + ALARM_AFTER_MS - nowMs;
  }

  markReported(clusterKey: string): void {
    const trouble = this.#troubles.get(clusterKey);
    if (trouble) trouble.isReported = true;
  }

  forget(clusterKey: string): void {
    this.#troubles.delete(clusterKey);
  }
}
