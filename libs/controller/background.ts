import { messageOf } from "../base/errors.js";
import { backoffMs, KeyedLimiter, withDeadline } from "../base/waiting.js";
import { inChildSpan } from "../telemetry/spans.js";

export type Progress<T> =
  | Readonly<{ state: "running"; lastError: string | undefined; cause?: unknown }>
  | Readonly<{ state: "done"; value: T }>
  | Readonly<{ state: "failed"; lastError: string; cause?: unknown; retryInMs: number }>;

export type BackgroundOptions = Readonly<{
  name: string;
  width: number;
  deadlineMs: number;
  signal: AbortSignal;
  /** Called when a key's task has ended, so that its controller looks again. */
  wake: (key: string) => void;
}>;

/** A task takes a turn in each of its queues, in order, before its deadline starts. */
export type Limits = Readonly<{ queues?: readonly (readonly [name: string, width: number])[]; deadlineMs?: number }>;

type Task<T> = {
  running?: Promise<void>;
  result?: { value: T };
  failures: number;
  lastError?: string;
  cause?: unknown;
  retryAtMs: number;
};

/** Slow outside calls, one for each key, so that no controller's worker waits for them. */
export class Background<T> {
  readonly #options: BackgroundOptions;
  readonly #queues = new KeyedLimiter();
  readonly #tasks = new Map<string, Task<T>>();

  constructor(options: BackgroundOptions) {
    this.#options = options;
  }

  /** Starts the work unless it is running, done or backing off, and says how it stands. */
  advance(key: string, work: (signal: AbortSignal) => Promise<T>, limits: Limits = {}): Progress<T> {
    for (const [name, width] of limits.queues ?? []) this.#queues.resize(name, width);
    const task = this.#tasks.get(key) ?? { failures: 0, retryAtMs: 0 };
    this.#tasks.set(key, task);
    if (task.result) return { state: "done", value: task.result.value };
    const retryInMs = Math.ceil(task.retryAtMs - performance.now());
    if (task.lastError !== undefined && retryInMs > 0)
      return { state: "failed", lastError: task.lastError, cause: task.cause, retryInMs };
    task.running ??= this.#attempt(key, task, work, limits);
    return { state: "running", lastError: task.lastError, cause: task.cause };
  }

  isRunning(key: string): boolean {
    return this.#tasks.get(key)?.running !== undefined;
  }

  resultOf(key: string): T | undefined {
    return this.#tasks.get(key)?.result?.value;
  }

  /** Drops a key's result and back-off. */
  forget(key: string): void {
    if (!this.isRunning(key)) this.#tasks.delete(key);
  }

  async drained(): Promise<void> {
    await Promise.all([...this.#tasks.values()].map((task) => task.running));
  }

  async #attempt(key: string, task: Task<T>, work: (signal: AbortSignal) => Promise<T>, limits: Limits): Promise<void> {
    const { name, width, signal, wake } = this.#options;
    const { queues = [["", width] as const], deadlineMs = this.#options.deadlineMs } = limits;
    const traced = (deadline: AbortSignal): Promise<T> => {
      deadline.throwIfAborted();
      return inChildSpan(name, { "oakum.key": key }, () => work(deadline));
    };
    const queued = queues.reduceRight(
      (inner, [queue, most]) =>
        () =>
          this.#queues.run(queue, most, inner),
      () => withDeadline(signal, deadlineMs, traced),
    );
    try {
      task.result = { value: await queued() };
    } catch (error) {
      task.lastError = messageOf(error);
      task.cause = error;
      task.retryAtMs = performance.now() + backoffMs({ firstMs: 1_000, maxMs: 60_000 }, ++task.failures);
    }
    task.running = undefined;
    wake(key);
  }
}
