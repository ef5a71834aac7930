import { setMaxListeners } from "node:events";

const POLL_EVERY_MS = 50;

/** Resolves after the delay, or at once when the signal aborts. It never rejects. */
export function sleep(delayMs: number, signal?: AbortSignal): Promise<void> {
  return new Wakeup().wait(delayMs, signal);
}

/** Lets a loop wait for a call of `wake`, a timeout or an abort, whichever comes first. */
export class Wakeup {
  readonly #waiting = new Set<() => void>();

  wake(): void {
    for (const finish of [...this.#waiting]) finish();
  }

  wait(timeoutMs: number, signal?: AbortSignal): Promise<void> {
    if (signal?.aborted) return Promise.resolve();
    return new Promise((resolve) => {
      const finish = (): void => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", finish);
        this.#waiting.delete(finish);
        resolve();
      };
      const timer = Number.isFinite(timeoutMs) ? setTimeout(finish, timeoutMs) : undefined;
      signal?.addEventListener("abort", finish);
      this.#waiting.add(finish);
    });
  }
}

export function untilAborted(signal: AbortSignal): Promise<void> {
  return sleep(Number.POSITIVE_INFINITY, signal);
}

/** Polls `done`, and resolves to whether it came true within the timeout. It rejects if the signal aborts. */
export async function pollUntil(
  done: () => boolean | Promise<boolean>,
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<boolean> {
  const deadlineMs = performance.now() + timeoutMs;
  while (!(await done())) {
    signal?.throwIfAborted();
    if (performance.now() > deadlineMs) return false;
    await sleep(POLL_EVERY_MS, signal);
  }
  return true;
}

export type Backoff = Readonly<{ firstMs: number; maxMs: number }>;

/**
 * Returns a delay that doubles with each failure. Its jitter keeps callers that failed together from retrying together.
 */
export function backoffMs({ firstMs, maxMs }: Backoff, failures: number): number {
  const doublings = Math.min(failures - 1, 30);
  const jitter = 0.75 + Math.random() / 4;
  return Math.min(maxMs, firstMs * 2 ** doublings) * jitter;
}

/**
 * The reason for a routine abort. Without a reason, Node makes an exception for each abort, and its stack is costly.
 */
export const ENDED = new DOMException("This operation was aborted", "AbortError");

/** Runs `work` with a signal that aborts with `parent`, at the deadline, and when the work ends. */
export async function withDeadline<T>(
  parent: AbortSignal,
  deadlineMs: number,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  // AbortSignal.any would do, but on Node 20 a long-lived parent keeps a record of every child.
  const child = stopper();
  const abortWithParent = (): void => child.abort(parent.reason);
  const expire = (): void => child.abort(new Error(`no result within ${deadlineMs / 1000} s`));
  const timer = Number.isFinite(deadlineMs) ? setTimeout(expire, deadlineMs) : undefined;
  if (parent.aborted) abortWithParent();
  parent.addEventListener("abort", abortWithParent);
  try {
    return await work(child.signal);
  } finally {
    clearTimeout(timer);
    parent.removeEventListener("abort", abortWithParent);
    child.abort(ENDED);
  }
}

/** Returns an AbortController whose signal may have any number of listeners, without Node warning of a leak. */
export function stopper(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

/** Runs at most `width` tasks at a time, in the order they were given. */
export class Limiter {
  readonly #waiting: (() => void)[] = [];
  #width: number;
  #running = 0;

  constructor(width: number) {
    this.#width = width;
  }

  /** Changes the width. Tasks that are already running go on, even if they are now too many. */
  resize(width: number): void {
    this.#width = width;
    this.#startWaitingTasks();
  }

  #startWaitingTasks(): void {
    while (this.#running < this.#width && this.#waiting.length > 0) {
      this.#running++;
      this.#waiting.shift()?.();
    }
  }

  async run<T>(task: () => Promise<T>): Promise<T> {
    if (this.#running < this.#width) this.#running++;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    try {
      return await task();
    } finally {
      this.#running--;
      this.#startWaitingTasks();
    }
  }
}

/** A Limiter for each key, kept only while it has tasks. */
export class KeyedLimiter {
  readonly #queues = new Map<string, { limiter: Limiter; tasks: number }>();

  resize(key: string, width: number): void {
    this.#queues.get(key)?.limiter.resize(width);
  }

  async run<T>(key: string, width: number, task: () => Promise<T>): Promise<T> {
    const queue = this.#queues.get(key) ?? { limiter: new Limiter(width), tasks: 0 };
    this.#queues.set(key, queue);
    queue.tasks++;
    try {
      return await queue.limiter.run(task);
    } finally {
      queue.tasks--;
      if (queue.tasks === 0) this.#queues.delete(key);
    }
  }
}
