// Finds, in /proc, the services whose processes run code from a file that has since been replaced.
import { readFile } from "node:fs/promises";
import { namesIn } from "../../../../../libs/base/files.js";
import { groupBy } from "../../../../../libs/base/order.js";
import { run } from "../../../../../libs/base/programs.js";
import type { StaleService } from "../host/notes.js";
import type { StaleServiceFinder } from "./stale-services.js";

type ServiceProcess = Readonly<{ pid: number; unit: string; startedAtTicks: number }>;

/** Matches a line of /proc/PID/maps for code from a deleted file, in the folders that packages use. */
const DELETED_CODE = /^\S+ r.x. \S+ \S+ \d+ +(\/(?:usr|lib\w*|s?bin|opt)\/.*) \(deleted\)$/gm;
/** rpm unpacks a file under its name with a suffix, and dpkg may leave its own suffix on the file that it replaces. */
const WORKING_SUFFIX = /(;[0-9a-f]{8}|\.dpkg-(new|tmp))$/;
const LIBRARY = /\.so(\.|$)/;
/**
 * Matches a service's cgroup, or a template's in its own slice. Containers and users' sessions lie deeper or elsewhere.
 */
const SERVICE_CGROUP = /^\d+:(?:name=systemd)?:\/system\.slice\/(?:[^/\n]+\.slice\/)*([^/\n]+)\.service$/m;

/** A process can end at any moment, so a file that cannot be read counts as empty. */
const readProc = (pid: number, name: string): Promise<string> =>
  readFile(`/proc/${pid}/${name}`, "utf8").catch(() => "");

async function serviceProcesses(): Promise<ServiceProcess[]> {
  const processes: ServiceProcess[] = [];
  const pids = (await namesIn("/proc")).filter((name) => /^\d+$/.test(name)).map(Number);
  for (const pid of pids) {
    const unit = SERVICE_CGROUP.exec(await readProc(pid, "cgroup"))?.[1];
    if (unit === undefined) continue;
    // The start time is the twentieth field after the program's name, which may itself hold spaces and brackets.
    const stat = await readProc(pid, "stat");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    processes.push({ pid, unit, startedAtTicks: Number(fields[19]) });
  }
  return processes;
}

async function replacedFilesOf(pid: number): Promise<string[]> {
  const matches = [...(await readProc(pid, "maps")).matchAll(DELETED_CODE)];
  return matches.map(([, path = ""]) => path.replace(WORKING_SUFFIX, ""));
}

async function propertiesOf(unit: string): Promise<Map<string, string>> {
  const names = "MainPID,InvocationID,Type,Transient,RefuseManualStart,RefuseManualStop,LoadState";
  const output = await run(["systemctl", "show", `--property=${names}`, "--", `${unit}.service`]);
  return new Map([...output.matchAll(/^(\w+)=(.*)$/gm)].map(([, name = "", value = ""]) => [name, value]));
}

function isRestartable(properties: ReadonlyMap<string, string>): boolean {
  const isRefused = ["Transient", "RefuseManualStart", "RefuseManualStop"].some(
    (name) => properties.get(name) === "yes",
  );
  return !isRefused && properties.get("LoadState") === "loaded";
}

/** Finds the processes that use a replaced library, or with `programs` any replaced code, each with one such file. */
async function findStaleProcesses(
  processes: readonly ServiceProcess[],
  { programs }: Readonly<{ programs: boolean }>,
): Promise<(ServiceProcess & { file: string })[]> {
  const stale: (ServiceProcess & { file: string })[] = [];
  for (const each of processes) {
    const file = (await replacedFilesOf(each.pid)).find((path) => programs || LIBRARY.test(path));
    if (file) stale.push({ ...each, file });
  }
  return stale;
}

export const findStaleServices: StaleServiceFinder = async (options) => {
  const found: StaleService[] = [];
  for (const [unit, processes] of groupBy(await serviceProcesses(), (each) => each.unit)) {
    // The agent brings its own Node.
    if (unit === "oakum-agent") continue;
    const stale = await findStaleProcesses(processes, options);
    if (stale.length === 0) continue;

    const properties = await propertiesOf(unit);
    // A job ends by itself.
    if (properties.get("Type") === "oneshot") continue;
    // A process that has outlived an earlier restart, as containerd's shims do, would outlive another one too.
    const main = processes.find(({ pid }) => pid === Number(properties.get("MainPID")));
    const file = stale.find(({ startedAtTicks }) => startedAtTicks >= (main?.startedAtTicks ?? 0))?.file;
    if (file === undefined) continue;
    found.push({ unit, file, run: properties.get("InvocationID") ?? "", restartable: isRestartable(properties) });
  }
  return found;
};
