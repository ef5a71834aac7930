import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { AGENT_PATHS } from "../../../libs/agent-package/layout.js";
import { tryLock } from "../../../libs/base/file-lock.js";
import { isRoot } from "../../../libs/base/folders.js";
import { release } from "../../../libs/base/package-files.js";
import { StateFolder } from "./state-folder.js";
import type { HostSystem } from "./system/host-system.js";
import { realSystem } from "./system/real-system.js";

/** The state folder of the host that this process runs on. */
export const ownFolder = new StateFolder(AGENT_PATHS.state);

/** Makes the state folder, and throws unless this process is allowed to change the host. */
export async function prepareOwnFolder(): Promise<void> {
  if (!isRoot() || process.platform !== "linux") throw new Error("only root on Linux can change this host; use sudo");
  process.umask(0o022);
  await mkdir(ownFolder.path, { recursive: true, mode: 0o700 });
}

/** Runs `work` as the only program that changes this machine for oakum. */
export async function withOwnHost<T>(work: (system: HostSystem) => Promise<T>): Promise<T> {
  await prepareOwnFolder();
  const lock = await tryLock(join(ownFolder.path, "lock"));
  if (lock === undefined) {
    throw new Error("the agent or another `oakum host apply` is at work on this host; wait for it");
  }

  try {
    const system = await realSystem(ownFolder.path, release());
    await system.files.undoUnfinished();
    return await work(system);
  } finally {
    await lock.close();
  }
}
