import { constants, existsSync } from "node:fs";
import { readFile, readlink, writeFile } from "node:fs/promises";
import { hostname, release } from "node:os";
import { codeOf } from "../../../../../libs/base/errors.js";
import { readText } from "../../../../../libs/base/files.js";
import { run } from "../../../../../libs/base/programs.js";

/** The running kernel. Nothing set here lasts past a reboot. */
export interface Kernel {
  /** Resolves to undefined if the kernel has no such setting, or does not let it be read. */
  sysctl(name: string): Promise<string | undefined>;
  hasSysctl(name: string): Promise<boolean>;
  setSysctl(name: string, value: string): Promise<void>;
  /** Resolves to those of the modules that are neither loaded nor built in. */
  missingModules(names: readonly string[]): Promise<string[]>;
  loadModule(name: string): Promise<void>;
  /** Resolves to the devices and files that are in use as swap. */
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

/** A kernel that a container shares has to be changed on its machine, where the other containers' needs are known. */
function requireOwnKernel(what: string, remedy = "declare that for the machine"): void {
  if (inContainer()) throw new Error(`a container shares its machine's ${what}; ${remedy}`);
}

/** A module that is built in may have no folder in /sys, and the host may have no list of such modules either. */
async function isModuleActive(module: string): Promise<boolean> {
  if (existsSync(`/sys/module/${module}`)) return true;
  if (module === "br_netfilter") return existsSync("/proc/sys/net/bridge/bridge-nf-call-iptables");
  return module === "overlay" && /\toverlay$/m.test((await readText("/proc/filesystems")) ?? "");
}

/** Dots and slashes change places between a sysctl's name and its path. */
function sysctlPath(name: string): string {
  return `/proc/sys/${name.replace(/[./]/g, (separator) => (separator === "." ? "/" : "."))}`;
}

/** The errors of reading a sysctl that is missing, is write-only, has no value yet, or is a group of sysctls. */
const UNREADABLE = ["ENOENT", "ENOTDIR", "EACCES", "EPERM", "EIO", "EINVAL", "EISDIR"];
const NO_SUCH_SYSCTL = "this kernel has no such setting; check the name, or add the module that brings it to modules";

function explainSysctlError(name: string, value: string, error: unknown): string {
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
      throw new Error(explainSysctlError(name, value, error), { cause: error });
    });
  },
  async missingModules(names) {
    const unseen: string[] = [];
    for (const name of names) {
      if (!(await isModuleActive(name))) unseen.push(name);
    }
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
  async setHostname(name) {
    await run(["hostname", "--", name]);
  },
  async bootId() {
    const id = await readFile("/proc/sys/kernel/random/boot_id", "utf8");
    return id.trim();
  },
  async runsReplacedProgram(pid) {
    const program = await readlink(`/proc/${pid}/exe`).catch(() => "");
    return program.endsWith(" (deleted)");
  },
  async reboot() {
    await run(["systemctl", "--no-block", "reboot"]);
  },
};
