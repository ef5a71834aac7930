import { hostname } from "node:os";
import { join } from "node:path";
import { HostFacts } from "../../../libs/api/index.js";
import { readText } from "../../../libs/base/files.js";
import { Disk } from "./files/disk.js";
import { Nft } from "./firewall/nft.js";
import type { HostSystem } from "./host-system.js";
import { Notes } from "./notes.js";
import { Apt } from "./packages/apt.js";
import { Systemd } from "./services/systemd.js";

/** The machine that this process runs on. */
export async function realSystem(stateDir: string, agentVersion: string): Promise<HostSystem> {
  return {
    packages: new Apt(),
    files: new Disk(),
    services: new Systemd(),
    filter: new Nft(),
    notes: await Notes.open(join(stateDir, "notes.json")),
    async facts(): Promise<HostFacts> {
      const os = /^PRETTY_NAME="?([^"\n]*)/m.exec((await readText("/etc/os-release")) ?? "")?.[1];
      const architecture = process.arch === "x64" ? "amd64" : process.arch;
      return HostFacts.fromPartial({ hostname: hostname(), os, architecture, agentVersion });
    },
  };
}
