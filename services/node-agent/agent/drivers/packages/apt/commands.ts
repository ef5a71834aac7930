// The options and the environment with which the agent runs apt and dpkg.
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
/** Matches the lines of standard output that explain a failure: apt's unmet dependencies, and dpkg's failing script. */
export const FAILURE_HINT = /Depends:|Conflicts:|Breaks:|^dpkg: error/;

/** Runs apt or dpkg so that it asks no questions. With a timeout of zero, it may take as long as it needs. */
export async function runUnattended(argv: Argv, proxy: ProxyEnvironment = {}, timeoutMs = 0): Promise<void> {
  await runManager(argv, { env: { ...UNATTENDED, ...proxy }, timeoutMs }, FAILURE_HINT);
}

/** Lists the versions of a package that the repositories offer, the highest first. */
export async function versionsOf(name: string, options: readonly string[] = []): Promise<string[]> {
  const output = await run(["apt-cache", "-oAPT::Cmd::Pattern-Only=true", ...options, "madison", "--", name]);
  const rows = output.split("\n").filter((row) => row.endsWith("Packages"));
  return rows.map((row) => row.split("|")[1]?.trim() ?? "");
}
