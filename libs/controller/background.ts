import { ROOT_CONTEXT } from "@opentelemetry/api";
import { messageOf } from "../base/errors.js";
import { backoffMs, Limiter, withDeadline } from "../base/waiting.js";
import { inSpan } from "../telemetry/spans.js";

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
  readonly #queues = new Map<string, { limiter: Limiter; tasks: number }>();
  readonly #tasks = new Map<string, Task<T>>();

  constructor(options: BackgroundOptions) {
    this.#options = options;
  }

  /** Starts the work unless it is running, done or backing off, and says how it stands. The width is for each queue. */
  advance(key: string, work: (signal: AbortSignal) => Promise<T>, queue = ""): Progress<T> {
    const task = this.#tasks.get(key) ?? { failures: 0, retryAtMs: 0 };
    this.#tasks.set(key, task);
    if (task.result) return { state: "done", value: task.result.value };
    const retryInMs = Math.ceil(task.retryAtMs - performance.now());
    if (task.lastError !== undefined && retryInMs > 0)
      return { state: "failed", lastError: task.lastError, cause: task.cause, retryInMs };
    task.running ??= this.#attempt(key, task, work, queue);
    return { state: "running", lastError: task.lastError, cause: task.cause };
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

  async #attempt(
    key: string,
    task: Task<T>,
    work: (signal: AbortSignal) => Promise<T>,
    queueName: string,
  ): Promise<void> {
    const { name, width, deadlineMs, signal, wake } = this.#options;
    const queue = this.#queues.get(queueName) ?? { limiter: new Limiter(width), tasks: 0 };
    this.#queues.set(queueName, queue);
    queue.tasks++;
    const traced = (deadline: AbortSignal): Promise<T> => {
      deadline.throwIfAborted();
      return inSpan(name, { attributes: { "oakum.key": key } }, () => work(deadline), ROOT_CONTEXT);
    };
    try {
      task.result = { value: await queue.limiter.run(() => withDeadline(signal, deadlineMs, traced)) };
    } catch (error) {
      [task.lastError, task.cause] = [messageOf(error), error];
      task.retryAtMs = performance.now() + backoffMs({ firstMs: 1_000, longestMs: 60_000 }, ++task.failures);
    }
    if (--queue.tasks === 0) this.#queues.delete(queueName);
    task.running = undefined;
    wake(key);
  }
}
