import { setMaxListeners } from "node:events";

/** Resolves after the delay, or at once when the signal aborts. It never rejects. */
export function sleep(delayMs: number, signal?: AbortSignal): Promise<void> {
  return new Wakeup().wait(delayMs, signal);
}

/** Lets loops wait for a nudge, a timeout or a stop, whichever comes first. */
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

/** Resolves to whether `done` came true within the timeout. */
export async function pollUntil(
  done: () => boolean | Promise<boolean>,
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<boolean> {
  const deadlineMs = performance.now() + timeoutMs;
  while (!(await done())) {
    signal?.throwIfAborted();
    if (performance.now() > deadlineMs) return false;
    await sleep(50, signal);
  }
  return true;
}

export type Backoff = Readonly<{ firstMs: number; maxMs: number }>;

/** Doubles with each failure. The jitter keeps those that failed together from retrying together. */
export function backoffMs({ firstMs, maxMs }: Backoff, failures: number): number {
  return Math.min(maxMs, firstMs * 2 ** Math.min(failures - 1, 30)) * (0.75 + Math.random() / 4);
}

/** The reason for a routine abort. Without one, Node makes an exception each time, and its stack is costly. */
export const ENDED = new DOMException("This operation was aborted", "AbortError");

/** Runs `work` with a signal that aborts with `parent`, at the deadline, and when the work ends. */
export async function withDeadline<T>(
  parent: AbortSignal,
  deadlineMs: number,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  // AbortSignal.any would do, but on Node 20 a long-lived parent keeps a record of every child.
  const child = stopper();
  const follow = (): void => child.abort(parent.reason);
  const expire = (): void => child.abort(new Error(`no result within ${deadlineMs / 1000} s`));
  const timer = Number.isFinite(deadlineMs) ? setTimeout(expire, deadlineMs) : undefined;
  if (parent.aborted) follow();
  parent.addEventListener("abort", follow);
  try {
    return await work(child.signal);
  } finally {
    clearTimeout(timer);
    parent.removeEventListener("abort", follow);
    child.abort(ENDED);
  }
}

/** An AbortController that any number of waits may listen to. */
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

  /** Tasks that run already go on. */
  resize(width: number): void {
    this.#width = width;
    while (this.#running < width && this.#waiting.length > 0) {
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
      this.resize(this.#width);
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
      if (--queue.tasks === 0) this.#queues.delete(key);
    }
  }
}
