import { status } from "@grpc/grpc-js";
import { KeyedLimiter } from "../../../../libs/base/waiting.js";
import { ApiError } from "../../../../libs/rpc/errors.js";

/** An agent with a bad token tries every five seconds, so a few of those behind one address lock out no other. */
const MAX_FAILURES = 60;
const FORGIVEN_EVERY_MS = 1_000;
const MAX_ADDRESSES = 10_000;
/** Otherwise any number could get in before the first has failed. */
const AT_ONCE = 16;

/** Bounds the failed enrolments from each address. Those that succeed cost nothing, so a fleet can enrol at once. */
export class Attempts {
  /** When each address's failures will all have been forgiven. The oldest entry comes first. */
  readonly #clearAtMs = new Map<string, number>();

  readonly #turns = new KeyedLimiter();

  limit<T>(from: string, attempt: () => Promise<T>): Promise<T> {
    return this.#turns.run(from, AT_ONCE, async () => {
      if (this.#owedMs(from) >= MAX_FAILURES * FORGIVEN_EVERY_MS) {
        const message = "too many enrolments from this address have failed; check their tokens, and wait a minute";
        throw new ApiError(status.RESOURCE_EXHAUSTED, "TOO_MANY_ATTEMPTS", message);
      }
      return attempt().catch((error: unknown) => {
        if (error instanceof ApiError) this.#noteFailure(from);
        throw error;
      });
    });
  }

  #owedMs(from: string): number {
    return Math.max(0, (this.#clearAtMs.get(from) ?? 0) - performance.now());
  }

  #noteFailure(from: string): void {
    const clearAtMs = performance.now() + this.#owedMs(from) + FORGIVEN_EVERY_MS;
    this.#clearAtMs.delete(from);
    this.#clearAtMs.set(from, clearAtMs);
    const [oldest = from] = this.#clearAtMs.keys();
    if (this.#clearAtMs.size > MAX_ADDRESSES) this.#clearAtMs.delete(oldest);
  }
}
