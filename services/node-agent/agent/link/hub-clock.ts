import { formatDuration } from "../../../../libs/api/units.js";
import { sleep } from "../../../../libs/base/waiting.js";

export type Clock = () => number;

type AskHubTime = () => Promise<Date | undefined>;

/** kubeadm backdates its certificates by this much, so a host whose clock is further off cannot be a node. */
const MAX_OFFSET_AT_ENROLMENT_MS = 300_000;
/** A smaller offset counts as none. */
const MAX_IGNORED_OFFSET_MS = 30_000;
/** Each new wording of the warning is an event, so the reported offset moves only in steps of at least this much. */
const MIN_OFFSET_CHANGE_MS = 10_000;
/** A slower answer says little about when it was given. */
const MAX_ROUND_TRIP_MS = 10_000;
/** A wall clock that differs from the monotonic one by more than this has been set. */
const MAX_CLOCK_JUMP_MS = 1_000;
const CHECK_INTERVAL_MS = 10_000;
const MAX_MEASUREMENT_AGE_MS = 3_600_000;

function describeOffset(offsetMs: number): string {
  const amount = formatDuration(Math.round(Math.abs(offsetMs) / 1_000) * 1_000);
  return `this host's clock is ${amount} ${offsetMs > 0 ? "ahead of" : "behind"} the hub's; set both by NTP`;
}

/** Says why the clock is too far off for enrolling, if it is. */
export function grossClockFault(offsetMs: number): string | undefined {
  return Math.abs(offsetMs) > MAX_OFFSET_AT_ENROLMENT_MS ? describeOffset(offsetMs) : undefined;
}

/** Compares this host's clock with the hub's. */
export class HubClock {
  readonly #nowMs: Clock;
  #offsetMs = 0;
  /**
   * The last measurement outlasts a connection, so that a fleet that reconnects to a hub does not ask it all at once.
   */
  #measured: Readonly<{ monotonicMs: number; wallClockMs: number }> | undefined;

  constructor(nowMs: Clock) {
    this.#nowMs = nowMs;
  }

  /** A warning, if the clocks differ. */
  get fault(): string | undefined {
    return this.#offsetMs === 0 ? undefined : describeOffset(this.#offsetMs);
  }

  /** Keeps the offset up to date until the signal aborts, and calls `onChange` whenever `fault` has changed. */
  async follow(askHub: AskHubTime, onChange: () => void, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const offsetMs = this.#needsMeasuring() ? await this.#measure(askHub) : undefined;
      if (offsetMs !== undefined && Math.abs(offsetMs - this.#offsetMs) >= MIN_OFFSET_CHANGE_MS) {
        this.#offsetMs = offsetMs;
        onChange();
      }
      await sleep(CHECK_INTERVAL_MS, signal);
    }
  }

  /** The hub is asked again only if this host's clock is wrong or has been set, or after an hour. */
  #needsMeasuring(): boolean {
    if (this.#measured === undefined || this.#offsetMs !== 0) return true;
    const ageMs = performance.now() - this.#measured.monotonicMs;
    const jumpMs = this.#nowMs() - this.#measured.wallClockMs - ageMs;
    return Math.abs(jumpMs) > MAX_CLOCK_JUMP_MS || ageMs >= MAX_MEASUREMENT_AGE_MS;
  }

  /** Resolves to the offset, or to undefined if the hub gave no usable answer. */
  async #measure(askHub: AskHubTime): Promise<number | undefined> {
    const startedAtMs = performance.now();
    const hubTime = await askHub().catch(() => undefined);
    const monotonicMs = performance.now();
    const wallClockMs = this.#nowMs();
    const roundTripMs = monotonicMs - startedAtMs;
    if (hubTime === undefined || roundTripMs > MAX_ROUND_TRIP_MS) return undefined;

    this.#measured = { monotonicMs, wallClockMs };
    const offsetMs = wallClockMs - roundTripMs / 2 - hubTime.getTime();
    return Math.abs(offsetMs) > MAX_IGNORED_OFFSET_MS ? offsetMs : 0;
  }
}
