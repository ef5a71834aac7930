import { formatDuration } from "../../../../libs/api/units.js";
import { sleep } from "../../../../libs/base/waiting.js";

export type Clock = () => number;

/** kubeadm starts its certificates this much early, so a host that is further off cannot be a node. */
const MAX_AT_ENROLMENT_MS = 300_000;
const MAX_UNREMARKED_MS = 30_000;
const LOOK_EVERY_MS = 10_000;
const ASK_AT_LEAST_EVERY_MS = 3_600_000;

function describeOffset(offsetMs: number): string {
  const amount = formatDuration(Math.round(Math.abs(offsetMs) / 1_000) * 1_000);
  return `this host's clock is ${amount} ${offsetMs > 0 ? "ahead of" : "behind"} the hub's; set both by NTP`;
}

/** Why the clock forbids enrolling, if it does. */
export function grossClockFault(offsetMs: number): string | undefined {
  return Math.abs(offsetMs) > MAX_AT_ENROLMENT_MS ? describeOffset(offsetMs) : undefined;
}

/** Compares this host's clock with the hub's. */
export class HubClock {
  readonly #nowMs: Clock;
  #offsetMs = 0;
  /** Outlasts a connection, so that a fleet that comes back to a restarted hub does not ask it all at once. */
  #asked: Readonly<{ atMs: number; byClockMs: number }> | undefined;

  constructor(nowMs: Clock) {
    this.#nowMs = nowMs;
  }

  get fault(): string | undefined {
    return this.#offsetMs === 0 ? undefined : describeOffset(this.#offsetMs);
  }

  /** The hub is asked again only if this host's clock is wrong or has been set, or after an hour. */
  async follow(askHub: () => Promise<Date | undefined>, onChange: () => void, signal: AbortSignal): Promise<void> {
    for (; !signal.aborted; await sleep(LOOK_EVERY_MS, signal)) {
      const asked = this.#asked;
      const startedAtMs = performance.now();
      const passedMs = startedAtMs - (asked?.atMs ?? Number.NEGATIVE_INFINITY);
      const wasSet = Math.abs(this.#nowMs() - (asked?.byClockMs ?? 0) - passedMs) > 1_000;
      if (!wasSet && this.#offsetMs === 0 && passedMs < ASK_AT_LEAST_EVERY_MS) continue;
      const hubTime = await askHub().catch(() => undefined);
      const atMs = performance.now();
      const byClockMs = this.#nowMs();
      // A slow answer says little about when it was given.
      if (hubTime === undefined || atMs - startedAtMs > LOOK_EVERY_MS) continue;
      this.#asked = { atMs, byClockMs };
      const measuredMs = byClockMs - (atMs - startedAtMs) / 2 - hubTime.getTime();
      const offsetMs = Math.abs(measuredMs) > MAX_UNREMARKED_MS ? measuredMs : 0;
      // Each new wording is an event.
      if (Math.abs(offsetMs - this.#offsetMs) < LOOK_EVERY_MS) continue;
      this.#offsetMs = offsetMs;
      onChange();
    }
  }
}
