// Runs dnf 4 or dnf 5, whichever the host's `dnf` is.
import { existsSync, realpathSync } from "node:fs";
import { readlink } from "node:fs/promises";
import { basename } from "node:path";
import { namesIn, readText } from "../../../../../../libs/base/files.js";
import { type Argv, findProgram } from "../../../../../../libs/base/programs.js";
import { WaitError } from "../../driver.js";
import type { ProxyEnvironment } from "../../host/installed-packages.js";
import { runManager } from "../../host/package-manager.js";

export type DnfVersion = 4 | 5;

/** dnf 5 holds these locks while it changes packages. Its early releases have only the second. */
const SYSTEM_LOCK_FILE = "/var/lib/dnf/system-repo.lock";
const DNF5_LOCK_FILES = [SYSTEM_LOCK_FILE, "/run/dnf/rpmtransaction.lock"];

/** A repository's own `skip_if_unavailable` wins over the global one, so this sets it for each. */
export const SKIP_DEAD = "--setopt=*.skip_if_unavailable=True";
export const FAIL_ON_DEAD = "--setopt=*.skip_if_unavailable=False";

export function detectDnfVersion(): DnfVersion {
  const program = findProgram("dnf") ?? findProgram("dnf5");
  return program !== undefined && basename(realpathSync(program)) === "dnf5" ? 5 : 4;
}

export function dnfCommand(version: DnfVersion, words: readonly string[]): Argv {
  return version === 5 ? ["dnf5", ...words] : ["dnf", "--setopt=exit_on_lock=True", ...words];
}

/** Runs dnf so that it asks no questions, and resolves to its standard output. */
export function runDnf(
  version: DnfVersion,
  words: readonly string[],
  env: ProxyEnvironment = {},
  timeoutMs = 0,
): Promise<string> {
  return runManager(dnfCommand(version, ["--assumeyes", "--quiet", ...words]), { env, timeoutMs });
}

/** Returns the option that shows the Kubernetes packages, which upstream's own repository file otherwise excludes. */
export function withKubernetes(version: DnfVersion): string {
  return version === 5 ? "--setopt=disable_excludes=kubernetes" : "--disableexcludes=kubernetes";
}

/** Returns the options that let a simulation run beside another dnf. A release without that lock would refuse them. */
export function withoutLocking(version: DnfVersion): string[] {
  return version === 5 && existsSync(SYSTEM_LOCK_FILE) ? ["--setopt=skip_system_repo_lock=True"] : [];
}

async function hasLockFileOpen(pid: string): Promise<boolean> {
  const descriptors = await namesIn(`/proc/${pid}/fd`).catch(() => []);
  const paths = await Promise.all(descriptors.map((name) => readlink(`/proc/${pid}/fd/${name}`).catch(() => "")));
  return paths.some((path) => DNF5_LOCK_FILES.includes(path));
}

/**
 * Throws a WaitError while another process has dnf 5's lock. dnf 5 has no `exit_on_lock`: it would wait in silence, and
 * then act on a host that has changed since the simulation.
 */
export async function requireUnlocked(version: DnfVersion): Promise<void> {
  if (version === 4) return;
  const writeLocks = ((await readText("/proc/locks")) ?? "").matchAll(/^\d+: \w+ +ADVISORY +WRITE (\d+) /gm);
  for (const pid of new Set([...writeLocks].map(([, holder = ""]) => holder))) {
    if (!(await hasLockFileOpen(pid))) continue;
    const name = (await readText(`/proc/${pid}/comm`).catch(() => undefined))?.trim();
    throw new WaitError(`waiting for the package lock, which process ${pid} (${name ?? "ended"}) holds`);
  }
}
