import { messageOf } from "../base/errors.js";
import { type Backoff, backoffMs, sleep, withDeadline } from "../base/waiting.js";
import { ConflictError } from "../store/writes.js";
import type { Logger } from "../telemetry/log.js";
import { observe, recordTimeSince } from "../telemetry/metrics.js";
import { currentTrace, inChildSpan, inTrace } from "../telemetry/spans.js";
import { KeyedQueue } from "./queue.js";

/** Undefined waits for the next change. A thrown error is retried with back-off. */
export type Requeue = Readonly<{ afterMs: number }> | undefined;

export type ControllerOptions = Readonly<{
  name: string;
  log: Logger;
  /** Reads the current state for a key and moves it towards the wanted one. The signal is its deadline. */
  reconcile: (key: string, signal: AbortSignal) => Promise<Requeue>;
  workers?: number;
  deadlineMs?: number;
  backoff?: Backoff;
  /** For a pass that sums up many parts and is woken by each. A key rests after it, and its wake-ups meanwhile merge. */
  pace?: Pace;
}>;

/** How long a key rests, from how long its pass took and how many others are in a pass or resting. */
export type Pace = (tookMs: number, others: number) => number;

/** For few keys with long passes, which then take a twentieth of the time. */
export const BY_DURATION: Pace = (tookMs) => Math.min(1_000, tookMs * 20);
/** For many keys. One alone does not wait, and however many are busy, they repeat about 100 passes a second. */
export const BY_BUSY_KEYS: Pace = (_, others) => Math.min(5_000, others * 10);

export class Controller {
  readonly #options: ControllerOptions;
  readonly #queue = new KeyedQueue();
  readonly #failures = new Map<string, number>();
  /** The trace in which each waiting key was last woken. Its pass goes on with it. */
  readonly #traces = new Map<string, string>();

  constructor(options: ControllerOptions) {
    this.#options = options;
  }

  wake(key: string): void {
    const trace = currentTrace();
    if (trace !== "") this.#traces.set(key, trace);
    this.#queue.add(key);
  }

  /** Works until the signal aborts, and resolves once the passes in flight have ended. */
  async run(signal: AbortSignal): Promise<void> {
    if (signal.aborted) return;
    signal.addEventListener("abort", () => this.#queue.close(), { once: true });
    observe("queue_depth", signal, () => [[this.#queue.depth, { controller: this.#options.name }]]);
    const worker = async (): Promise<void> => {
      for (let key = await this.#queue.take(); key !== undefined; key = await this.#queue.take()) {
        const taken = key;
        const trace = this.#traces.get(key) ?? "";
        this.#traces.delete(key);
        const startedAtMs = performance.now();
        await inTrace(trace, () => this.#pass(taken, signal));
        const restMs = this.#options.pace?.(performance.now() - startedAtMs, this.#queue.taken - 1) ?? 0;
        if (restMs > 0) void sleep(restMs, signal).then(() => this.#queue.done(taken));
        else this.#queue.done(key);
      }
    };
    await Promise.all(Array.from({ length: this.#options.workers ?? 8 }, worker));
  }

  async #pass(key: string, stop: AbortSignal): Promise<void> {
    const { name, log, reconcile, deadlineMs = 30_000, backoff = { firstMs: 50, maxMs: 15_000 } } = this.#options;
    const startedAtMs = performance.now();
    const record = (outcome: string): void =>
      recordTimeSince("reconcile_duration_seconds", startedAtMs, { controller: name, outcome });
    try {
      const requeue = await withDeadline(stop, deadlineMs, (signal) =>
        inChildSpan(`reconcile ${name}`, { "oakum.key": key }, () => reconcile(key, signal)),
      );
      record("done");
      this.#failures.delete(key);
      if (requeue) this.#queue.addAfter(key, requeue.afterMs);
    } catch (error) {
      if (stop.aborted) return;
      const failures = (this.#failures.get(key) ?? 0) + 1;
      this.#failures.set(key, failures);
      const level = error instanceof ConflictError ? "debug" : "warn";
      record(error instanceof ConflictError ? "conflict" : "error");
      // A lost race is part of the same work. Lasting errors must not add to a trace without end.
      if (error instanceof ConflictError && currentTrace() !== "") this.#traces.set(key, currentTrace());
      log[level]({ controller: name, key, failures, error: messageOf(error) }, "reconcile failed; it will be retried");
      this.#queue.addAfter(key, backoffMs(backoff, failures));
    }
  }
}
