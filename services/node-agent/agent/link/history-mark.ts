import { join } from "node:path";
import { readText, replaceFile } from "../../../../libs/base/files.js";

/**
 * Stores the hub's last statement of how far its database had come. The agent sends it back on each connection, which
 * lets a hub notice that its database has gone back in time.
 */
export class HistoryMark {
  readonly #path: string;
  #current: string | undefined;

  constructor(stateDir: string) {
    this.#path = join(stateDir, "history-mark");
  }

  async read(): Promise<string | undefined> {
    this.#current ??= await readText(this.#path);
    return this.#current;
  }

  async store(mark: string): Promise<void> {
    if (mark === this.#current) return;
    this.#current = mark;
    await replaceFile(this.#path, mark);
  }
}
