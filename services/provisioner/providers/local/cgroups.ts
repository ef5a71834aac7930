import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { access, constants, mkdir, readdir, readFile, rmdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { cgroupVersion, CGROUP_ROOT as ROOT } from "../../../../libs/base/cgroups.js";
import { codeOf } from "../../../../libs/base/errors.js";
import { readText, unlessMissing } from "../../../../libs/base/files.js";
import { pollUntil } from "../../../../libs/base/waiting.js";
import type { LabHost } from "./lab.js";

const MAX_PROCESSES = "4096";
const CPU_PERIOD_US = 100_000;
const REMOVAL_TIMEOUT_MS = 30_000;
/** The limits need the first three, and a kubelet looks for the rest. */
const CONTROLLERS = ["pids", "memory", "cpu", "cpuset", "io", "hugetlb"];

/** `own` is this process's cgroup in one hierarchy; hosts get theirs under `parent`. */
type Hierarchy = Readonly<{ own: string; parent: string }>;

const isUnified = (): boolean => cgroupVersion() === 2;

/** Parses a line of /proc/self/cgroup. Returns undefined for a hierarchy that hosts do not use. */
function parseHierarchy(line: string): Hierarchy | undefined {
  const [, controllers = "", path = ""] = /^\d+:([^:]*):(.*)$/.exec(line) ?? [];
  // Under cgroup v2, a cgroup that holds processes can set no limits for its children, so hosts go at the top.
  if (isUnified()) return controllers === "" ? { own: join(ROOT, path), parent: ROOT } : undefined;

  const mountName = controllers.replace("name=", "") || "unified";
  const own = join(ROOT, mountName, path);
  return existsSync(own) ? { own, parent: own } : undefined;
}

function hierarchies(): Hierarchy[] {
  const lines = readFileSync("/proc/self/cgroup", "utf8").trim().split("\n");
  return lines.flatMap((line) => parseHierarchy(line) ?? []);
}

async function isWritable(path: string): Promise<boolean> {
  try {
    await access(path, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/** Resolves to why this process cannot make cgroups for hosts, if it cannot. */
export async function cgroupObstacle(): Promise<string | undefined> {
  const writable = await Promise.all(hierarchies().map(({ parent }) => isWritable(parent)));
  if (writable.length > 0 && writable.every(Boolean)) return undefined;
  return `real hosts need to write to ${ROOT} (is this a container?)`;
}

/**
 * systemd-nspawn puts a host under its caller's cgroup, so each host needs one of its own in every hierarchy. In one
 * that hosts shared, each kubelet would remove the cgroups of the others' pods.
 */
export function cgroupsFor(id: string): string[] {
  return hierarchies().map(({ parent }) => join(parent, `oakum-${id}`));
}

/**
 * Under cgroup v2, moves a process out of oakum's own cgroup. The id 0 stands for this process.
 *
 * systemd-nspawn gives a host only the controllers that the cgroup of process 1 has, and in a lab that
 * process is the keeper. A login or a service seldom has `cpu` and `cpuset`, without which no pod starts.
 */
export async function enterRootCgroup(pid = 0): Promise<void> {
  if (!isUnified()) return;
  await writeFile(join(ROOT, "cgroup.procs"), String(pid)).catch((error: unknown) => {
    // The root that a container sees may take no processes. Hosts that are not nodes still work there.
    const takesNoProcesses = codeOf(error) === "EBUSY";
    // A keeper that has failed at once has left the cause in its log, which this error would hide.
    const hasEnded = codeOf(error) === "ESRCH";
    if (!takesNoProcesses && !hasEnded) throw error;
  });
}

/** Under cgroup v1, a new cpuset takes no process until it has been given processors and memory. */
async function inheritCpuset(cgroup: string): Promise<void> {
  if (isUnified() || !existsSync(join(cgroup, "cpuset.cpus"))) return;
  for (const name of ["cpuset.cpus", "cpuset.mems"]) {
    await writeFile(join(cgroup, name), await readFile(join(dirname(cgroup), name)));
  }
  await writeFile(join(cgroup, "cgroup.clone_children"), "1");
}

/** Sets a limit, given the file and the value under each version of cgroups. Resolves to whether either file exists. */
async function trySetLimit(
  cgroups: readonly string[],
  valueByFile: Readonly<Record<string, string>>,
): Promise<boolean> {
  for (const [name, value] of Object.entries(valueByFile)) {
    const file = cgroups.map((cgroup) => join(cgroup, name)).find(existsSync);
    if (file === undefined) continue;
    await writeFile(file, value);
    return true;
  }
  return false;
}

async function setLimit(cgroups: readonly string[], valueByFile: Readonly<Record<string, string>>): Promise<void> {
  const isSet = await trySetLimit(cgroups, valueByFile);
  if (!isSet) throw new Error("this machine's cgroups cannot limit memory or cores; remove the constraints");
}

/** Makes a host's cgroups, and sets its limits in them. */
export async function makeCgroups(cgroups: readonly string[], { cores, memoryBytes }: LabHost): Promise<void> {
  if (isUnified()) {
    for (const controller of CONTROLLERS) {
      // A controller that cannot be enabled is reported below, if a limit needs it.
      await writeFile(join(ROOT, "cgroup.subtree_control"), `+${controller}`).catch(() => undefined);
    }
  }
  for (const cgroup of cgroups) {
    await mkdir(cgroup, { recursive: true });
    await inheritCpuset(cgroup);
  }

  await trySetLimit(cgroups, { "pids.max": MAX_PROCESSES });
  if (memoryBytes) {
    const bytes = String(memoryBytes);
    await setLimit(cgroups, { "memory.max": bytes, "memory.limit_in_bytes": bytes });
  }
  if (cores) {
    const quota = String(cores * CPU_PERIOD_US);
    await setLimit(cgroups, { "cpu.max": `${quota} ${CPU_PERIOD_US}`, "cpu.cfs_quota_us": quota });
  }
}

/** A child starts in its parent's cgroups, so this process steps into them for the moment of the spawn. */
export function spawnInside<T>(cgroups: readonly string[], spawnChild: () => T): T {
  const ownCgroups = hierarchies().map(({ own }) => own);
  const enter = (folders: readonly string[]): void => {
    for (const folder of folders) writeFileSync(join(folder, "cgroup.procs"), "0");
  };
  try {
    enter(cgroups);
    return spawnChild();
  } finally {
    enter(ownCgroups);
  }
}

/** Resolves to a cgroup and all below it, in an order in which they can be removed. */
async function deepestFirst(cgroup: string): Promise<string[]> {
  const entries = await unlessMissing(readdir(cgroup, { withFileTypes: true }));
  if (entries === undefined) return [];
  const children = entries.filter((entry) => entry.isDirectory());
  const below = await Promise.all(children.map(({ name }) => deepestFirst(join(cgroup, name))));
  return [...below.flat(), cgroup];
}

export async function processesIn(cgroups: readonly string[]): Promise<number[]> {
  const folders = (await Promise.all(cgroups.map(deepestFirst))).flat();
  const lists = await Promise.all(folders.map((folder) => readText(join(folder, "cgroup.procs")).catch(() => "")));
  // A process outside our PID namespace shows as 0.
  return [...new Set(lists.join("\n").split("\n").map(Number))].filter((pid) => pid > 0);
}

/** Under cgroup v1 a frozen process does not even die, and a container runtime freezes pods at times. */
async function thaw(cgroup: string): Promise<void> {
  await writeFile(join(cgroup, "freezer.state"), "THAWED", { flag: "r+" }).catch(() => undefined);
}

function kill(pid: number): void {
  try {
    process.kill(pid, "SIGKILL");
  } catch {
    // The process has just ended by itself.
  }
}

/** Makes one attempt to empty and remove cgroups, and resolves to whether they are gone. */
async function tryRemoveCgroups(cgroups: readonly string[]): Promise<boolean> {
  for (const pid of await processesIn(cgroups)) kill(pid);
  for (const cgroup of cgroups) {
    for (const folder of await deepestFirst(cgroup)) {
      await thaw(folder);
      await rmdir(folder).catch(() => undefined);
    }
  }
  return !cgroups.some((cgroup) => existsSync(cgroup));
}

/** Kills every process in these cgroups, and removes them. */
export async function removeCgroups(cgroups: readonly string[]): Promise<void> {
  const areGone = await pollUntil(() => tryRemoveCgroups(cgroups), REMOVAL_TIMEOUT_MS);
  if (!areGone) throw new Error(`processes in ${cgroups[0]} do not end`);
}
