import { readJson, replaceFile } from "../../../libs/base/files.js";
import { Limiter } from "../../../libs/base/waiting.js";

/** What drivers must remember because the host itself cannot tell them. */
export type NoteValues = {
  /** Packages that oakum holds, as against those that an administrator does. */
  heldPackages: string[];
  /** Units that still owe a restart for a file that has changed. */
  pendingRestarts: string[];
  /** The rules last loaded, and how the kernel listed them just afterwards. */
  firewall?: { rules: Record<string, string>; script: string; listing: string } | undefined;
};

export class Notes {
  readonly #path: string | undefined;
  readonly #turns = new Limiter(1);
  #values: NoteValues;

  /** With no path, they last only as long as the object. */
  constructor(path?: string, stored: Partial<NoteValues> = {}) {
    this.#path = path;
    this.#values = { heldPackages: [], pendingRestarts: [], ...stored };
  }

  static async open(path: string): Promise<Notes> {
    return new Notes(path, await readJson<NoteValues>(path));
  }

  get values(): Readonly<NoteValues> {
    return this.#values;
  }

  change(edit: (values: Readonly<NoteValues>) => Partial<NoteValues>): Promise<void> {
    return this.#turns.run(async () => {
      const next = { ...this.#values, ...edit(this.#values) };
      if (this.#path) await replaceFile(this.#path, JSON.stringify(next));
      this.#values = next;
    });
  }

  async add(list: "heldPackages" | "pendingRestarts", names: readonly string[]): Promise<void> {
    if (names.length > 0) await this.change((values) => ({ [list]: [...new Set([...values[list], ...names])] }));
  }

  async remove(list: "heldPackages" | "pendingRestarts", name: string): Promise<void> {
    if (this.#values[list].includes(name))
      await this.change((values) => ({ [list]: values[list].filter((n) => n !== name) }));
  }
}
