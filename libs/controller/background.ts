import { ROOT_CONTEXT } from "@opentelemetry/api";
import { messageOf } from "../base/errors.js";
import { backoffMs, Limiter, withDeadline } from "../base/waiting.js";
import { inSpan } from "../telemetry/spans.js";

export type Progress<T> =
  | Readonly<{ state: "running"; lastError: string | undefined }>
  | Readonly<{ state: "done"; value: T }>
  | Readonly<{ state: "failed"; lastError: string; retryInMs: number }>;

export type BackgroundOptions = Readonly<{
  name: string;
  width: number;
  deadlineMs: number;
  signal: AbortSignal;
  /** Called when a key's task has ended, so that its controller looks again. */
  wake: (key: string) => void;
}>;

type Task<T> = {
  running?: Promise<void>;
  result?: { value: T };
  failures: number;
  lastError?: string;
  retryAtMs: number;
};

/** Slow outside calls, one for each key, so that no controller's worker waits for them. */
export class Background<T> {
  readonly #options: BackgroundOptions;
  readonly #limiter: Limiter;
  readonly #tasks = new Map<string, Task<T>>();

  constructor(options: BackgroundOptions) {
    this.#options = options;
    this.#limiter = new Limiter(options.width);
  }

  /** Starts the work unless it is running, done or backing off, and says how it stands. */
  advance(key: string, work: (signal: AbortSignal) => Promise<T>): Progress<T> {
    const task = this.#tasks.get(key) ?? { failures: 0, retryAtMs: 0 };
    this.#tasks.set(key, task);
    if (task.result) return { state: "done", value: task.result.value };
    const retryInMs = Math.ceil(task.retryAtMs - performance.now());
    if (task.lastError !== undefined && retryInMs > 0) return { state: "failed", lastError: task.lastError, retryInMs };
    task.running ??= this.#attempt(key, task, work);
    return { state: "running", lastError: task.lastError };
  }

  isRunning(key: string): boolean {
    return this.#tasks.get(key)?.running !== undefined;
  }

  /** Drops a key's result and back-off. */
  forget(key: string): void {
    if (!this.isRunning(key)) this.#tasks.delete(key);
  }

  async drained(): Promise<void> {
    await Promise.all([...this.#tasks.values()].map((task) => task.running));
  }

  async #attempt(key: string, task: Task<T>, work: (signal: AbortSignal) => Promise<T>): Promise<void> {
    const { name, deadlineMs, signal, wake } = this.#options;
    const traced = (deadline: AbortSignal): Promise<T> => {
      deadline.throwIfAborted();
      return inSpan(name, { attributes: { "oakum.key": key } }, () => work(deadline), ROOT_CONTEXT);
    };
    try {
      task.result = { value: await this.#limiter.run(() => withDeadline(signal, deadlineMs, traced)) };
    } catch (error) {
      task.lastError = messageOf(error);
      task.retryAtMs = performance.now() + backoffMs({ firstMs: 1_000, longestMs: 60_000 }, ++task.failures);
    }
    task.running = undefined;
    wake(key);
  }
}
