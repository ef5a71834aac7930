import { type Argv, run } from "../../../../../../libs/base/programs.js";
import type { ProxyEnvironment } from "../../host/installed-packages.js";
import { runManager } from "../../host/package-manager.js";

const UNATTENDED = { DEBIAN_FRONTEND: "noninteractive", APT_LISTCHANGES_FRONTEND: "none", NEEDRESTART_MODE: "l" };
export const KEEP_CONFIG_FILES = ["--force-confdef", "--force-confold"];
export const APT_OPTIONS = [
  "--quiet",
  "--yes",
  "-oDPkg::Lock::Timeout=2",
  "-oDpkg::Use-Pty=0",
  // apt 2.6 can hang for good in its own delayed retries. The agent retries anyway.
  "-oAcquire::Retries=0",
  // Otherwise a name that matches no package is tried as a regular expression.
  "-oAPT::Cmd::Pattern-Only=true",
  ...KEEP_CONFIG_FILES.map((option) => `-oDpkg::Options::=${option}`),
];
/** apt prints the unmet dependencies, and dpkg the failing script's name, on standard output. */
export const HINT = /Depends:|Conflicts:|Breaks:|^dpkg: error/;

export async function unattended(argv: Argv, proxy: ProxyEnvironment = {}, timeoutMs = 0): Promise<void> {
  await runManager(argv, { env: { ...UNATTENDED, ...proxy }, timeoutMs }, HINT);
}

/** Highest first, in dpkg's order. */
export async function versionsOf(name: string, options: readonly string[] = []): Promise<string[]> {
  const rows = (await run(["apt-cache", "-oAPT::Cmd::Pattern-Only=true", ...options, "madison", "--", name])).split(
    "\n",
  );
  return rows.filter((row) => row.endsWith("Packages")).map((row) => row.split("|")[1]?.trim() ?? "");
}
