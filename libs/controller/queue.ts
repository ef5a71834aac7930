/**
 * Keys that need a look. A key is held once however often it is added, and is never handed to two
 * workers at a time: added while it is being worked on, it comes up again afterwards.
 */
export class KeyedQueue {
  readonly #ready = new Set<string>();
  readonly #active = new Set<string>();
  readonly #again = new Set<string>();
  readonly #timers = new Map<string, NodeJS.Timeout>();
  readonly #idleWorkers: (() => void)[] = [];
  #closed = false;

  get depth(): number {
    return this.#ready.size + this.#again.size;
  }

  /** How many keys have been taken and are not done. */
  get taken(): number {
    return this.#active.size;
  }

  add(key: string): void {
    if (this.#closed) return;
    (this.#active.has(key) ? this.#again : this.#ready).add(key);
    this.#idleWorkers.pop()?.();
  }

  /** Replaces the key's earlier timer. */
  addAfter(key: string, delayMs: number): void {
    if (this.#closed) return;
    clearTimeout(this.#timers.get(key));
    const due = (): void => {
      this.#timers.delete(key);
      this.add(key);
    };
    // Node fires a longer timer at once.
    this.#timers.set(key, setTimeout(due, Math.min(delayMs, 2 ** 31 - 1)));
  }

  /** The longest-waiting key, or undefined once the queue is closed. Call `done` with it afterwards. */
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
