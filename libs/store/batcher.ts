type WaitingItem<Item, Result> = Readonly<{ item: Item; resolve(result: Result): void; reject(error: unknown): void }>;

export type BatcherOptions<Item, Result> = Readonly<{
  /** Resolves to one result for each item, in their order. */
  send(items: Item[]): Promise<readonly Result[]>;
  /** Returns an item's share of a full batch, whose weight is 1. */
  weigh(item: Item): number;
}>;

/**
 * Sends an item at once if no batch is in flight, and otherwise together with all that arrive until that batch returns.
 * Batching therefore adds no delay.
 */
export class Batcher<Item, Result> {
  readonly #options: BatcherOptions<Item, Result>;
  readonly #waiting: WaitingItem<Item, Result>[] = [];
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

  /** Takes items from the front of the queue until they make a full batch, or none is left. */
  #takeBatch(): WaitingItem<Item, Result>[] {
    let size = 0;
    let weight = 0;
    for (const { item } of this.#waiting) {
      size++;
      weight += this.#options.weigh(item);
      if (weight >= 1) break;
    }
    return this.#waiting.splice(0, size);
  }

  async #drain(): Promise<void> {
    this.#isSending = true;
    while (this.#waiting.length > 0) {
      const batch = this.#takeBatch();
      try {
        const results = await this.#options.send(batch.map(({ item }) => item));
        for (const [index, result] of results.entries()) batch[index]?.resolve(result);
      } catch (error) {
        // The items behind this batch fail too. Each would otherwise wait just as long to learn that the database is
        // away.
        for (const { reject } of [...batch, ...this.#waiting.splice(0)]) reject(error);
      }
    }
    this.#isSending = false;
  }
}
