import { spawn } from "node:child_process";
import { once } from "node:events";
import { lstat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { readText, unlessMissing, withScratch } from "../../../../../libs/base/files.js";
import { findProgram, lastLines, MissingProgramError, run, tryRun } from "../../../../../libs/base/programs.js";
import { runLater } from "../host/run-later.js";
import type { ServiceManager } from "../host/service-manager.js";
import { findListeners } from "./listeners.js";
import type { PacketFilter } from "./packet-filter.js";
import { findPublishedPorts } from "./published-ports.js";
import { TABLE } from "./ruleset.js";

const WARNINGS_BY_UNIT = {
  firewalld: "firewalld is active, and what it blocks stays blocked whatever oakum allows",
  nftables:
    "nftables.service is active, and a stop or reload of it flushes every table, oakum's and the CNI's included",
};
const UFW_WARNING = "ufw is enabled, and what it blocks stays blocked whatever oakum allows";

function nftProgram(): string {
  const path = findProgram("nft");
  if (path === undefined) throw new MissingProgramError("nft", "add nftables to the profile's packages");
  return path;
}

/** The packet filter of a real host. */
export class Nft implements PacketFilter {
  readonly listeners = findListeners;
  readonly publishedPorts = findPublishedPorts;
  readonly #services: ServiceManager;

  constructor(services: ServiceManager) {
    this.#services = services;
  }

  async listing(table = TABLE): Promise<string | undefined> {
    try {
      // Protocols are listed by number. Their names come from a file that a package may add, which would look like
      // drift.
      const { code, stdout, stderr } = await tryRun([
        "nft",
        "--stateless",
        "--numeric-protocol",
        "list",
        "table",
        ...table.split(" "),
      ]);
      if (code === 0) return stdout;
      if (stderr.includes("No such file or directory")) return undefined;
      throw new Error(`nft cannot list the table: ${lastLines(stderr)}`);
    } catch (error) {
      if (error instanceof MissingProgramError) return undefined;
      throw error;
    }
  }

  async load(script: string): Promise<void> {
    // Older nft opens /dev/stdin for `-`, which fails on the socket that Node gives a child.
    await withScratch(async (folder) => {
      await writeFile(join(folder, "rules.nft"), script);
      await run([nftProgram(), "--file", "rules.nft"], { cwd: folder });
    });
  }

  async loadLater(path: string, delayMs: number): Promise<() => Promise<void>> {
    if (this.#services.available()) return runLater("oakum-firewall-revert", [nftProgram(), "--file", path], delayMs);

    // Without systemd, the timer is a detached Node process.
    const code = `setTimeout(() => child_process.execFileSync(process.argv[1], ["--file", process.argv[2]]), ${delayMs})`;
    const timer = spawn(process.execPath, ["--eval", code, nftProgram(), path], { detached: true, stdio: "ignore" });
    timer.unref();
    await once(timer, "spawn");
    return async () => {
      timer.kill();
    };
  }

  async competingFirewalls(): Promise<string[]> {
    const ufwConfig = (await readText("/etc/ufw/ufw.conf")) ?? "";
    const warnings = /^ENABLED=yes/m.test(ufwConfig) && findProgram("ufw") ? [UFW_WARNING] : [];
    for (const [unit, warning] of Object.entries(WARNINGS_BY_UNIT)) {
      if (await unlessMissing(lstat(this.#services.markerOf(unit)))) warnings.push(warning);
    }
    return warnings;
  }
}
