import { join } from "node:path";
import { namesIn, readText } from "../../../../libs/base/files.js";
import { processesIn } from "./cgroups.js";
import { Lab } from "./lab.js";

/** A process's status lists its id in each PID namespace. An init's last one is 1. */
const IS_INIT = /^NSpid:.*\t1$/m;

async function findInit(lab: Lab, id: string): Promise<number | undefined> {
  const cgroups = await lab.cgroupsOf(id);
  for (const pid of await processesIn(cgroups.map((cgroup) => join(cgroup, "payload/init.scope")))) {
    const status = await readText(`/proc/${pid}/status`);
    if (IS_INIT.test(status ?? "")) return pid;
  }
  return undefined;
}

async function findInitByName(lab: Lab, project: string, hostname: string): Promise<number | undefined> {
  for (const id of await lab.hostIds()) {
    const host = await lab.host(id);
    if (host?.project !== project || host.hostname !== hostname) continue;
    const pid = await findInit(lab, id);
    if (pid !== undefined) return pid;
  }
  return undefined;
}

/** Resolves to the process id, on this machine, of a running local host's init. */
export async function findHostInit(dataDir: string, project: string, hostname: string): Promise<number | undefined> {
  for (const installationId of await namesIn(join(dataDir, "local"))) {
    const pid = await findInitByName(new Lab(join(dataDir, "local", installationId)), project, hostname);
    if (pid !== undefined) return pid;
  }
  return undefined;
}
