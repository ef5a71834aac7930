import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { withScratch } from "../../base/files.js";
import { findProgram, lastLines, tryRun } from "../../base/programs.js";
import { ProviderError } from "../backend.js";
import type { LibvirtDefinition } from "./definitions.js";
import { readDefinition } from "./definitions.js";

const LIST_COMMANDS = { domain: "list", network: "net-list", pool: "pool-list" } as const;

type LibvirtKind = keyof typeof LIST_COMMANDS;

/** Runs virsh against one libvirt daemon. The signal ends every command. */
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

  /** Runs a command that prints a list, and resolves to the first word of each line. */
  async names(...args: string[]): Promise<string[]> {
    const output = await this.run(...args);
    return output.split("\n").flatMap((line) => /\S+/.exec(line) ?? []);
  }

  /** Whether something is defined, be it running or not. */
  async exists(kind: LibvirtKind, name: string): Promise<boolean> {
    const names = await this.names(LIST_COMMANDS[kind], "--all", "--name");
    return names.includes(name);
  }

  async isActive(kind: LibvirtKind, name: string): Promise<boolean> {
    const names = await this.names(LIST_COMMANDS[kind], "--name");
    return names.includes(name);
  }

  /** Resolves to the definitions of the domains or networks that carry this owner's tag. */
  async owned(kind: "domain" | "network", owner: string): Promise<(LibvirtDefinition & { name: string })[]> {
    const dump = kind === "domain" ? "dumpxml" : "net-dumpxml";
    const owned = [];
    for (const name of await this.names(LIST_COMMANDS[kind], "--all", "--name")) {
      if (!name.startsWith("oakum-")) continue;
      const definition = readDefinition(await this.run(dump, name));
      if (definition.owner === owner) owned.push({ name, ...definition });
    }
    return owned;
  }

  /** Runs a command that takes its XML from a file, such as `net-define`. */
  define(command: string, xml: string): Promise<string> {
    return withScratch(async (folder) => {
      await writeFile(join(folder, "definition.xml"), xml);
      return this.run(command, join(folder, "definition.xml"));
    });
  }
}
