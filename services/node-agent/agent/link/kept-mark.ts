import { join } from "node:path";
import { readText, replaceFile } from "../../../../libs/base/files.js";

/** The hub's last word on how far its database had come. By it, a hub notices that its database went back in time. */
export class KeptMark {
  readonly #path: string;
  #current: string | undefined;

  constructor(stateDir: string) {
    this.#path = join(stateDir, "history-mark");
  }

  async read(): Promise<string | undefined> {
    this.#current ??= await readText(this.#path);
    return this.#current;
  }

  async keep(mark: string): Promise<void> {
    if (mark === this.#current) return;
    this.#current = mark;
    await replaceFile(this.#path, mark);
  }
}
