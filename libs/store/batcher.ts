type Waiting<Item, Result> = Readonly<{ item: Item; resolve(result: Result): void; reject(error: unknown): void }>;

export type BatcherOptions<Item, Result> = Readonly<{
  /** Resolves to one result for each item, in their order. */
  send(items: Item[]): Promise<readonly Result[]>;
  /** An item's share of a full batch. */
  weigh(item: Item): number;
}>;

/** Sends an item at once if nothing is on its way, and otherwise with all that come meanwhile. So it adds no delay. */
export class Batcher<Item, Result> {
  readonly #options: BatcherOptions<Item, Result>;
  readonly #waiting: Waiting<Item, Result>[] = [];
  #isSending = false;

  constructor(options: BatcherOptions<Item, Result>) {
    this.#options = options;
  }

  add(item: Item): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ item, resolve, reject });
      if (!this.#isSending) void this.#drain();
    });
  }

  async #drain(): Promise<void> {
    const { send, weigh } = this.#options;
    this.#isSending = true;
    while (this.#waiting.length > 0) {
      let weight = 0;
      const last = this.#waiting.findIndex(({ item }) => {
        weight += weigh(item);
        return weight >= 1;
      });
      const batch = this.#waiting.splice(0, last + 1 || this.#waiting.length);
      try {
        const results = await send(batch.map(({ item }) => item));
        for (const [at, result] of results.entries()) batch[at]?.resolve(result);
      } catch (error) {
        // Those behind it would each wait as long to learn that the database is away.
        for (const { reject } of [...batch, ...this.#waiting.splice(0)]) reject(error);
      }
    }
    this.#isSending = false;
  }
}
