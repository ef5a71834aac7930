import { join } from "node:path";
import { namesIn, readJson, readText } from "../../../../libs/base/files.js";
import { processesIn } from "./cgroups.js";
import { Lab } from "./lab.js";

/** The process id, on this machine, of a running local host's init. */
export async function findHostInit(dataDir: string, project: string, hostname: string): Promise<number | undefined> {
  for (const installation of await namesIn(join(dataDir, "local"))) {
    const lab = new Lab(join(dataDir, "local", installation));
    for (const id of await lab.hostIds()) {
      const host = await lab.host(id);
      if (host?.project !== project || host.hostname !== hostname) continue;
      const cgroups = (await readJson<string[]>(lab.hostPath(id, "cgroups.json"))) ?? [];
      for (const pid of await processesIn(cgroups.map((cgroup) => join(cgroup, "payload/init.scope")))) {
        if (/^NSpid:.*\t1$/m.test((await readText(`/proc/${pid}/status`)) ?? "")) return pid;
      }
    }
  }
  return undefined;
}
