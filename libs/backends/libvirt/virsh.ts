import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { withScratch } from "../../base/files.js";
import { findProgram, lastLines, tryRun } from "../../base/programs.js";
import { ProviderError } from "../backend.js";

/** One daemon, for as long as one signal lasts. */
export class Virsh {
  readonly #uri: string;
  readonly #signal: AbortSignal;

  constructor(uri: string, signal: AbortSignal) {
    this.#uri = uri;
    this.#signal = signal;
  }

  async run(...args: string[]): Promise<string> {
    if (!findProgram("virsh"))
      throw new ProviderError("CreateError", "virsh is not installed; install libvirt-clients");
    const { code, stdout, stderr } = await tryRun(["virsh", "--quiet", `--connect=${this.#uri}`, ...args], {
      signal: this.#signal,
    });
    if (code === 0) return stdout;
    const message = `virsh ${args[0]}: ${lastLines(stderr.replace(/^error: /gm, ""))}`;
    const isFull = /Cannot allocate memory|No space left/.test(stderr);
    throw new ProviderError(isFull ? "InsufficientResources" : "CreateError", message);
  }

  /** The first word of each line. */
  async names(...args: string[]): Promise<string[]> {
    return (await this.run(...args)).split("\n").flatMap((line) => /\S+/.exec(line) ?? []);
  }

  define(command: string, xml: string): Promise<string> {
    return withScratch(async (folder) => {
      await writeFile(join(folder, "definition.xml"), xml);
      return this.run(command, join(folder, "definition.xml"));
    });
  }
}
