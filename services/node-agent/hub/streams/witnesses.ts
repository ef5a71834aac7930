import { timingSafeEqual } from "node:crypto";
import { status } from "@grpc/grpc-js";
import { ApiError } from "../../../../libs/rpc/errors.js";
import type { Keyring } from "../../../../libs/secrets/keyring.js";
import type { History, Mark } from "../../../../libs/store/history.js";

/**
 * Gives agents a mark of the database's latest revision, which they show again when they reconnect. If a snapshot of
 * the whole machine is restored, oakum's data folder goes back with the database, and these marks are the only
 * evidence.
 */
export class Witnesses {
  readonly #history: History;
  readonly #keyring: Keyring;

  constructor(history: History, keyring: Keyring) {
    this.#history = history;
    this.#keyring = keyring;
  }

  /** The mark is signed, so that no agent can make one up and pause oakum with it. */
  currentMark(): string {
    return this.#signed(this.#history.seen);
  }

  /** Throws if the mark shows that the database went back in time. A mark that oakum did not sign is ignored. */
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
