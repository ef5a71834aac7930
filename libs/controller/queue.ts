/** Node fires a timer with a longer delay at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;

/**
 * A queue of keys to reconcile. It holds a key once, however often the key is added, and never hands it to two workers
 * at a time. A key that is added while a worker has it comes up again when that worker is done.
 */
export class KeyedQueue {
  readonly #ready = new Set<string>();
  readonly #active = new Set<string>();
  /** The active keys that have been added again since they were taken. */
  readonly #again = new Set<string>();
  readonly #timers = new Map<string, NodeJS.Timeout>();
  readonly #idleWorkers: (() => void)[] = [];
  #closed = false;

  /** How many keys wait for a worker. */
  get depth(): number {
    return this.#ready.size + this.#again.size;
  }

  /** How many keys have been taken and are not done. */
  get taken(): number {
    return this.#active.size;
  }

  add(key: string): void {
    if (this.#closed) return;
    if (this.#active.has(key)) this.#again.add(key);
    else this.#ready.add(key);
    this.#idleWorkers.pop()?.();
  }

  /** Adds the key after a delay. This replaces any earlier timer of that key. */
  addAfter(key: string, delayMs: number): void {
    if (this.#closed) return;
    clearTimeout(this.#timers.get(key));
    const due = (): void => {
      this.#timers.delete(key);
      this.add(key);
    };
    this.#timers.set(key, setTimeout(due, Math.min(delayMs, MAX_TIMER_MS)));
  }

  /**
   * Resolves to the key that has waited longest, or to undefined once the queue is closed. Call `done` with it
   * afterwards.
   */
  async take(): Promise<string | undefined> {
    while (!this.#closed) {
      for (const key of this.#ready) {
        this.#ready.delete(key);
        this.#active.add(key);
        return key;
      }
      await new Promise<void>((resolve) => this.#idleWorkers.push(resolve));
    }
    return undefined;
  }

  done(key: string): void {
    this.#active.delete(key);
    if (this.#again.delete(key)) this.add(key);
  }

  close(): void {
    this.#closed = true;
    for (const timer of this.#timers.values()) clearTimeout(timer);
    for (const wake of this.#idleWorkers.splice(0)) wake();
  }
}
