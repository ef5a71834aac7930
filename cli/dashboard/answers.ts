import { Wakeup } from "../../libs/base/waiting.js";

/** A page waits this long for an answer, and is then drawn with the one before. */
const PATIENCE_MS = 3_000;
const FORGET_AFTER_MS = 60_000;

type Question<T> = { askedAtMs: number; usedAtMs: number; answer?: T; waiting?: Promise<void> | undefined };

/** Answers to the calls that open pages need, shared by them. A call that fails or hangs leaves the last answer. */
export class Answers<T> {
  readonly #questions = new Map<string, Question<T>>();

  /** Asks again if `isOld` says so of the last call, unless that is still under way. Undefined if none has succeeded. */
  async get(
    key: string,
    isOld: (askedAtMs: number) => boolean,
    ask: (earlier: T | undefined) => Promise<T>,
  ): Promise<T | undefined> {
    const nowMs = performance.now();
    const question = this.#questions.get(key) ?? { askedAtMs: Number.NEGATIVE_INFINITY, usedAtMs: nowMs };
    question.usedAtMs = nowMs;
    this.#questions.set(key, question);
    this.#forgetUnused(nowMs);
    if (question.waiting === undefined && isOld(question.askedAtMs)) {
      question.askedAtMs = nowMs;
      const answered = new Wakeup();
      question.waiting = answered.wait(PATIENCE_MS);
      void this.#ask(question, ask).then(() => answered.wake());
    }
    await question.waiting;
    return question.answer;
  }

  clear(): void {
    this.#questions.clear();
  }

  async #ask(question: Question<T>, ask: (earlier: T | undefined) => Promise<T>): Promise<void> {
    await ask(question.answer).then(
      (answer) => {
        question.answer = answer;
      },
      () => {
        // Its subject has just been deleted, or oakum has gone. The watch and the poll report those.
        question.askedAtMs = Number.NEGATIVE_INFINITY;
      },
    );
    question.waiting = undefined;
  }

  #forgetUnused(nowMs: number): void {
    for (const [key, { usedAtMs }] of this.#questions) {
      if (nowMs - usedAtMs > FORGET_AFTER_MS) this.#questions.delete(key);
    }
  }
}
