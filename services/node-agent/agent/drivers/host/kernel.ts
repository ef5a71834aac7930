import { constants, existsSync } from "node:fs";
import { readFile, readlink, writeFile } from "node:fs/promises";
import { hostname, release } from "node:os";
import { codeOf } from "../../../../../libs/base/errors.js";
import { readText } from "../../../../../libs/base/files.js";
import { run } from "../../../../../libs/base/programs.js";

/** The running kernel. Nothing set here lasts past a reboot. */
export interface Kernel {
  /** Undefined if it has no such setting, or does not let it be read. */
  sysctl(name: string): Promise<string | undefined>;
  hasSysctl(name: string): Promise<boolean>;
  setSysctl(name: string, value: string): Promise<void>;
  /** Those of the modules that are neither loaded nor built in. */
  missingModules(names: readonly string[]): Promise<string[]>;
  loadModule(name: string): Promise<void>;
  activeSwap(): Promise<string[]>;
  setSwap(on: boolean): Promise<void>;
  hostname(): string;
  setHostname(name: string): Promise<void>;
  bootId(): Promise<string>;
  /** Whether a process runs a program that has since been replaced on disk. */
  runsReplacedProgram(pid: number): Promise<boolean>;
  /** Resolves once the reboot has been asked for. */
  reboot(): Promise<void>;
}

export function inContainer(): boolean {
  return ["/run/systemd/container", "/run/.containerenv", "/.dockerenv"].some((path) => existsSync(path));
}

/** One that is shared must be changed on the machine, where the other containers' needs are known. */
function requireOwnKernel(what: string, remedy = "declare that for the machine"): void {
  if (inContainer()) throw new Error(`a container shares its machine's ${what}; ${remedy}`);
}

/** One that is built in may have no folder in /sys, on a host that has no list of them either. */
export async function isAtWork(module: string): Promise<boolean> {
  if (existsSync(`/sys/module/${module}`)) return true;
  if (module === "br_netfilter") return existsSync("/proc/sys/net/bridge/bridge-nf-call-iptables");
  return module === "overlay" && /\toverlay$/m.test((await readText("/proc/filesystems")) ?? "");
}

const sysctlPath = (name: string): string => `/proc/sys/${name.replace(/[./]/g, (mark) => (mark === "." ? "/" : "."))}`;

/** The errors of reading a sysctl that is missing, is write-only, has no value yet, or is a group of sysctls. */
const UNREADABLE = ["ENOENT", "ENOTDIR", "EACCES", "EPERM", "EIO", "EINVAL", "EISDIR"];
const NO_SUCH_SYSCTL = "this kernel has no such setting; check the name, or add the module that brings it to modules";

function sysctlRefusal(name: string, value: string, error: unknown): string {
  const code = codeOf(error);
  // The kernel also says ENOENT of a value that names something unknown, such as an algorithm.
  if (!existsSync(sysctlPath(name))) return NO_SUCH_SYSCTL;
  if (code === "ENOENT") return `the kernel does not know "${value}"; correct it, or add its module to modules`;
  if (code === "EINVAL" || code === "ERANGE") return `the kernel refuses the value "${value}"; correct it`;
  if (code === "EISDIR") return "it is a group of settings; name one of them";
  if (code === "EROFS") return "it is read-only here, as most are in a container";
  if (code === "EACCES") return "the kernel does not let it be changed here; remove it from sysctls";
  return `the kernel refuses to change it (${code})`;
}

export const linuxKernel: Kernel = {
  async sysctl(name) {
    try {
      return (await readFile(sysctlPath(name), "utf8")).trim().replace(/\s+/g, " ");
    } catch (error) {
      if (UNREADABLE.includes(codeOf(error) ?? "")) return undefined;
      throw error;
    }
  },
  hasSysctl: async (name) => existsSync(sysctlPath(name)),
  async setSysctl(name, value) {
    await writeFile(sysctlPath(name), `${value}\n`, { flag: constants.O_WRONLY }).catch((error: unknown) => {
      throw new Error(sysctlRefusal(name, value, error), { cause: error });
    });
  },
  async missingModules(names) {
    const unseen: string[] = [];
    for (const name of names) if (!(await isAtWork(name))) unseen.push(name);
    if (unseen.length === 0) return [];
    const builtIn = ((await readText(`/lib/modules/${release()}/modules.builtin`)) ?? "").replaceAll("-", "_");
    return unseen.filter((name) => !builtIn.includes(`/${name}.ko`));
  },
  async loadModule(name) {
    requireOwnKernel("modules", `declare that for the machine, or run \`modprobe ${name}\` there`);
    await run(["modprobe", "--", name]);
  },
  async activeSwap() {
    const lines = ((await readText("/proc/swaps")) ?? "").split("\n").slice(1);
    return lines.flatMap((line) => /^\S+/.exec(line) ?? []);
  },
  async setSwap(on) {
    requireOwnKernel("swap");
    await run([on ? "swapon" : "swapoff", "--all"]);
    // Swap units that are not in fstab are wanted by this target.
    if (on && existsSync("/run/systemd/system")) await run(["systemctl", "start", "swap.target"]);
  },
  hostname,
  setHostname: async (name) => void (await run(["hostname", "--", name])),
  bootId: async () => (await readFile("/proc/sys/kernel/random/boot_id", "utf8")).trim(),
  runsReplacedProgram: async (pid) => (await readlink(`/proc/${pid}/exe`).catch(() => "")).endsWith(" (deleted)"),
  reboot: async () => void (await run(["systemctl", "--no-block", "reboot"])),
};
