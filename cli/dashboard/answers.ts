import { Wakeup } from "../../libs/base/waiting.js";

/** A page waits this long for an answer, and is then drawn with the previous one. */
const ANSWER_TIMEOUT_MS = 3_000;
const FORGET_AFTER_MS = 60_000;

type CachedCall<T> = { askedAtMs: number; usedAtMs: number; answer?: T; waiting?: Promise<void> | undefined };

/**
 * Caches the answers to API calls, which all open pages share. If a call fails or hangs, the previous answer is used.
 */
export class AnswerCache<T> {
  readonly #calls = new Map<string, CachedCall<T>>();

  /**
   * Returns the latest answer, asking again first if `isOld` says so. Returns undefined if no call has succeeded yet.
   */
  async get(
    key: string,
    isOld: (askedAtMs: number) => boolean,
    ask: (earlier: T | undefined) => Promise<T>,
  ): Promise<T | undefined> {
    const nowMs = performance.now();
    const call = this.#calls.get(key) ?? { askedAtMs: Number.NEGATIVE_INFINITY, usedAtMs: nowMs };
    call.usedAtMs = nowMs;
    this.#calls.set(key, call);
    this.#forgetUnused(nowMs);
    if (call.waiting === undefined && isOld(call.askedAtMs)) {
      call.askedAtMs = nowMs;
      const answered = new Wakeup();
      call.waiting = answered.wait(ANSWER_TIMEOUT_MS);
      void this.#ask(call, ask).then(() => answered.wake());
    }
    await call.waiting;
    return call.answer;
  }

  clear(): void {
    this.#calls.clear();
  }

  async #ask(call: CachedCall<T>, ask: (earlier: T | undefined) => Promise<T>): Promise<void> {
    try {
      call.answer = await ask(call.answer);
    } catch {
      // Either the subject has just been deleted or oakum is unreachable. The watch and the poll report both.
      call.askedAtMs = Number.NEGATIVE_INFINITY;
    }
    call.waiting = undefined;
  }

  #forgetUnused(nowMs: number): void {
    for (const [key, { usedAtMs }] of this.#calls) {
      if (nowMs - usedAtMs > FORGET_AFTER_MS) this.#calls.delete(key);
    }
  }
}
