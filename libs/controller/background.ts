import { messageOf } from "../base/errors.js";
import type { Backoff } from "../base/waiting.js";
import { backoffMs, KeyedLimiter, withDeadline } from "../base/waiting.js";
import { inChildSpan } from "../telemetry/spans.js";

/** The state of one key's task. While a retry is running, `lastError` and `cause` are those of the failure before. */
export type TaskProgress<T> =
  | Readonly<{ state: "running"; lastError: string | undefined; cause?: unknown }>
  | Readonly<{ state: "done"; value: T }>
  | Readonly<{ state: "failed"; lastError: string; cause?: unknown; retryInMs: number }>;

export type BackgroundOptions = Readonly<{
  /** The name of the tasks' spans. */
  name: string;
  /** How many tasks run at once, unless a task names its own queues. */
  width: number;
  deadlineMs: number;
  signal: AbortSignal;
  /** Is called when a key's task has ended, so that its controller can collect the result. */
  wake: (key: string) => void;
}>;

/**
 * Overrides the options for one task. The task waits for a slot in each of its queues, in order, before its deadline
 * starts.
 */
export type TaskLimits = Readonly<{
  queues?: readonly (readonly [name: string, width: number])[];
  deadlineMs?: number;
}>;

type Task<T> = {
  running?: Promise<void>;
  result?: { value: T };
  failures: number;
  lastError?: string;
  cause?: unknown;
  retryAtMs: number;
};

const RETRY_BACKOFF: Backoff = { firstMs: 1_000, maxMs: 60_000 };

/** Runs slow outside calls, at most one for each key, so that no worker of a controller has to wait for them. */
export class Background<T> {
  readonly #options: BackgroundOptions;
  readonly #queues = new KeyedLimiter();
  readonly #tasks = new Map<string, Task<T>>();

  constructor(options: BackgroundOptions) {
    this.#options = options;
  }

  /** Starts the work unless the key's task is running, done or backing off, and returns the task's state. */
  advance(key: string, work: (signal: AbortSignal) => Promise<T>, limits: TaskLimits = {}): TaskProgress<T> {
    for (const [name, width] of limits.queues ?? []) this.#queues.resize(name, width);
    const task = this.#tasks.get(key) ?? { failures: 0, retryAtMs: 0 };
    this.#tasks.set(key, task);
    if (task.result) return { state: "done", value: task.result.value };

    const retryInMs = Math.ceil(task.retryAtMs - performance.now());
    if (task.lastError !== undefined && retryInMs > 0) {
      return { state: "failed", lastError: task.lastError, cause: task.cause, retryInMs };
    }
    task.running ??= this.#attempt(key, task, work, limits);
    return { state: "running", lastError: task.lastError, cause: task.cause };
  }

  isRunning(key: string): boolean {
    return this.#tasks.get(key)?.running !== undefined;
  }

  resultOf(key: string): T | undefined {
    return this.#tasks.get(key)?.result?.value;
  }

  /**
   * Drops a key's result and its back-off, so that the next `advance` starts afresh. A running task is not affected.
   */
  forget(key: string): void {
    if (!this.isRunning(key)) this.#tasks.delete(key);
  }

  /** Resolves once the tasks that are running now have ended. */
  async drained(): Promise<void> {
    await Promise.all([...this.#tasks.values()].map((task) => task.running));
  }

  async #attempt(
    key: string,
    task: Task<T>,
    work: (signal: AbortSignal) => Promise<T>,
    limits: TaskLimits,
  ): Promise<void> {
    const { name, width, signal, wake } = this.#options;
    const { queues = [["", width] as const], deadlineMs = this.#options.deadlineMs } = limits;
    const traced = (deadline: AbortSignal): Promise<T> => {
      deadline.throwIfAborted();
      return inChildSpan(name, { "oakum.key": key }, () => work(deadline));
    };
    // Each queue wraps the ones after it, so the task holds a slot in all of them while it runs.
    let runTask = (): Promise<T> => withDeadline(signal, deadlineMs, traced);
    for (const [queue, queueWidth] of queues.toReversed()) {
      const runInner = runTask;
      runTask = () => this.#queues.run(queue, queueWidth, runInner);
    }

    try {
      task.result = { value: await runTask() };
    } catch (error) {
      task.failures++;
      task.lastError = messageOf(error);
      task.cause = error;
      task.retryAtMs = performance.now() + backoffMs(RETRY_BACKOFF, task.failures);
    }
    task.running = undefined;
    wake(key);
  }
}
