import { status } from "@grpc/grpc-js";
import { KeyedLimiter } from "../../../../libs/base/waiting.js";
import { ApiError } from "../../../../libs/rpc/errors.js";

/**
 * An agent with a bad token retries every five seconds, so a few such agents behind one address stay under this limit.
 */
const MAX_FAILURES = 60;
const FORGIVEN_EVERY_MS = 1_000;
const MAX_ADDRESSES = 10_000;
/** Concurrent attempts are limited too. Otherwise any number could start before the first had failed. */
const MAX_CONCURRENT = 16;

/**
 * Rate-limits failed enrolments from each address. Successful ones do not count, so a whole fleet can enrol at once.
 */
export class Attempts {
  /** When each address's failures will all have been forgiven. The oldest entry comes first. */
  readonly #clearAtMs = new Map<string, number>();

  readonly #limiter = new KeyedLimiter();

  limit<T>(from: string, attempt: () => Promise<T>): Promise<T> {
    return this.#limiter.run(from, MAX_CONCURRENT, async () => {
      if (this.#penaltyMs(from) >= MAX_FAILURES * FORGIVEN_EVERY_MS) {
        const message = "too many enrolments from this address have failed; check their tokens, and wait a minute";
        throw new ApiError(status.RESOURCE_EXHAUSTED, "TOO_MANY_ATTEMPTS", message);
      }
      return attempt().catch((error: unknown) => {
        if (error instanceof ApiError) this.#noteFailure(from);
        throw error;
      });
    });
  }

  #penaltyMs(from: string): number {
    return Math.max(0, (this.#clearAtMs.get(from) ?? 0) - performance.now());
  }

  #noteFailure(from: string): void {
    const clearAtMs = performance.now() + this.#penaltyMs(from) + FORGIVEN_EVERY_MS;
    // Deleting first moves the entry to the end of the map.
    this.#clearAtMs.delete(from);
    this.#clearAtMs.set(from, clearAtMs);
    const [oldest = from] = this.#clearAtMs.keys();
    if (this.#clearAtMs.size > MAX_ADDRESSES) this.#clearAtMs.delete(oldest);
  }
}
