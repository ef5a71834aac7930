import { timingSafeEqual } from "node:crypto";
import { status } from "@grpc/grpc-js";
import { ApiError } from "../../../../libs/rpc/errors.js";
import type { Keyring } from "../../../../libs/secrets/keyring.js";
import type { History, Mark } from "../../../../libs/store/history.js";

/**
 * Has agents keep how far the database had come, and tell it when they return. That is the only proof that it went back
 * in time when oakum's data folder went back with it, as with a snapshot of the whole machine.
 */
export class Witnesses {
  readonly #history: History;
  readonly #keyring: Keyring;

  constructor(history: History, keyring: Keyring) {
    this.#history = history;
    this.#keyring = keyring;
  }

  /** Signed, so that no agent can make one up and pause oakum with it. */
  currentMark(): string {
    return this.#signed(this.#history.seen);
  }

  /** Throws if the mark shows that the database went back in time. One that oakum did not sign is ignored. */
  async hear(text: string | undefined): Promise<void> {
    if (!text) return;
    const [era, revision] = text.split(".", 2);
    const mark = { era: Number(era), revision: Number(revision) };
    const given = Buffer.from(text);
    const genuine = Buffer.from(this.#signed(mark));
    if (given.length !== genuine.length || !timingSafeEqual(given, genuine)) return;
    if (await this.#history.hear(mark)) return;
    throw new ApiError(status.UNAVAILABLE, "DATABASE_UNAVAILABLE", "oakum's database went back in time; try again");
  }

  #signed({ era, revision }: Mark): string {
    return `${era}.${revision}.${this.#keyring.derive(`history mark ${era} ${revision}`)}`;
  }
}
