import { messageOf } from "../base/errors.js";
import { type Backoff, backoffMs, sleep, withDeadline } from "../base/waiting.js";
import { ConflictError } from "../store/writes.js";
import type { Logger } from "../telemetry/log.js";
import { observe, recordTimeSince } from "../telemetry/metrics.js";
import { currentTrace, inChildSpan, inTrace } from "../telemetry/spans.js";
import { KeyedQueue } from "./queue.js";

/** When a key is reconciled again. Undefined means at its next wake-up. A thrown error is retried with back-off. */
export type Requeue = Readonly<{ afterMs: number }> | undefined;

export type ControllerOptions = Readonly<{
  name: string;
  log: Logger;
  /** Reads the current state for a key and moves it towards the wanted one. The signal aborts at the deadline. */
  reconcile: (key: string, signal: AbortSignal) => Promise<Requeue>;
  /** How many keys are reconciled at once. */
  workers?: number;
  /** How long one pass may take. */
  deadlineMs?: number;
  backoff?: Backoff;
  /**
   * Makes a key pause after each pass, and merges its wake-ups meanwhile into one. This suits a pass that sums up many
   * parts, each of which wakes it.
   */
  pace?: Pace;
}>;

/** Returns how long a key pauses, given how long its pass took and how many other keys are in a pass or a pause. */
export type Pace = (tookMs: number, otherKeys: number) => number;

/** A pace for a few keys with long passes, which then take about a twentieth of the time. */
export const BY_DURATION: Pace = (tookMs) => Math.min(1_000, tookMs * 20);

/** A pace for many keys. A lone key does not pause, and any number of busy keys repeat about 100 passes a second. */
export const BY_BUSY_KEYS: Pace = (_, otherKeys) => Math.min(5_000, otherKeys * 10);

const DEFAULT_WORKERS = 8;
const DEFAULT_DEADLINE_MS = 30_000;
const DEFAULT_BACKOFF: Backoff = { firstMs: 50, maxMs: 15_000 };

/** Calls `reconcile` for each key that is woken. No key is ever reconciled by two workers at once. */
export class Controller {
  readonly #options: ControllerOptions;
  readonly #queue = new KeyedQueue();
  /** How often in a row each key has failed. */
  readonly #failures = new Map<string, number>();
  /** The trace in which each waiting key was last woken. The key's next pass continues that trace. */
  readonly #traces = new Map<string, string>();

  constructor(options: ControllerOptions) {
    this.#options = options;
  }

  /** Queues a key to be reconciled. */
  wake(key: string): void {
    this.#rememberTrace(key);
    this.#queue.add(key);
  }

  /** Works until the signal aborts, and resolves once the passes in flight have ended. */
  async run(signal: AbortSignal): Promise<void> {
    if (signal.aborted) return;
    const { name, workers = DEFAULT_WORKERS } = this.#options;
    signal.addEventListener("abort", () => this.#queue.close(), { once: true });
    observe("queue_depth", signal, () => [[this.#queue.depth, { controller: name }]]);
    await Promise.all(Array.from({ length: workers }, () => this.#runWorker(signal)));
  }

  async #runWorker(stop: AbortSignal): Promise<void> {
    for (;;) {
      const key = await this.#queue.take();
      if (key === undefined) return;

      const trace = this.#traces.get(key) ?? "";
      this.#traces.delete(key);
      const startedAtMs = performance.now();
      await inTrace(trace, () => this.#runPass(key, stop));

      // The worker moves on at once. The key pauses by staying taken.
      const pauseMs = this.#options.pace?.(performance.now() - startedAtMs, this.#queue.taken - 1) ?? 0;
      if (pauseMs > 0) void sleep(pauseMs, stop).then(() => this.#queue.done(key));
      else this.#queue.done(key);
    }
  }

  async #runPass(key: string, stop: AbortSignal): Promise<void> {
    const { name, reconcile, deadlineMs = DEFAULT_DEADLINE_MS } = this.#options;
    const startedAtMs = performance.now();
    const recordOutcome = (outcome: string): void =>
      recordTimeSince("reconcile_duration_seconds", startedAtMs, { controller: name, outcome });
    try {
      const requeue = await withDeadline(stop, deadlineMs, (signal) =>
        inChildSpan(`reconcile ${name}`, { "oakum.key": key }, () => reconcile(key, signal)),
      );
      recordOutcome("done");
      this.#failures.delete(key);
      if (requeue) this.#queue.addAfter(key, requeue.afterMs);
    } catch (error) {
      if (stop.aborted) return;
      recordOutcome(error instanceof ConflictError ? "conflict" : "error");
      this.#scheduleRetry(key, error);
    }
  }

  #scheduleRetry(key: string, error: unknown): void {
    const { name, log, backoff = DEFAULT_BACKOFF } = this.#options;
    const failures = (this.#failures.get(key) ?? 0) + 1;
    this.#failures.set(key, failures);

    // The retry of a lost race is part of the same work. A lasting error must not add to one trace without end.
    const isConflict = error instanceof ConflictError;
    if (isConflict) this.#rememberTrace(key);
    const level = isConflict ? "debug" : "warn";
    log[level]({ controller: name, key, failures, error: messageOf(error) }, "reconcile failed; it will be retried");
    this.#queue.addAfter(key, backoffMs(backoff, failures));
  }

  #rememberTrace(key: string): void {
    const trace = currentTrace();
    if (trace !== "") this.#traces.set(key, trace);
  }
}
