import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { lastLines, MissingProgramError, run, tryRun } from "../../../../libs/base/programs.js";
import type { PacketFilter } from "./firewall.js";
import { TABLE } from "./ruleset.js";

function withRemedy(error: unknown): never {
  throw error instanceof MissingProgramError
    ? new Error("nft is not installed; add nftables to the profile's packages")
    : error;
}

export class Nft implements PacketFilter {
  async listing(): Promise<string | undefined> {
    const { code, stdout, stderr } = await tryRun(["nft", "--stateless", "list", "table", ...TABLE.split(" ")]).catch(
      withRemedy,
    );
    if (code === 0) return stdout;
    if (stderr.includes("No such file or directory")) return undefined;
    throw new Error(`nft cannot list the table: ${lastLines(stderr)}`);
  }

  async load(script: string): Promise<void> {
    // Older nft opens /dev/stdin for `-`, which fails on the socket that Node gives a child.
    const folder = await mkdtemp(join(tmpdir(), "oakum-"));
    try {
      await writeFile(join(folder, "rules.nft"), script);
      await run(["nft", "--file", "rules.nft"], { cwd: folder }).catch(withRemedy);
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  }
}
