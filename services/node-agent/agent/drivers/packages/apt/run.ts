// Builds the command line of one run of apt-get, and reads what a simulated run would do.
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { readText, withScratch } from "../../../../../../libs/base/files.js";
import type { Argv } from "../../../../../../libs/base/programs.js";
import type { Effect } from "../../host/package-transaction.js";
import { type Breakage, countFaults, statusWithout } from "./breakage.js";
import { APT_OPTIONS } from "./commands.js";
import { DPKG_STATUS } from "./dpkg.js";

const PREFERENCES = "/etc/apt/preferences";
/** apt looks for dpkg's locks beside the status file that it is given, so a real run needs its copy here. */
const STATUS_COPY = `${DPKG_STATUS}.oakum`;

/** A transaction in apt's terms. */
export type AptRun = Readonly<{
  /** The command and its arguments. */
  words: readonly string[];
  /** Entries for apt_preferences(5), which apply to this run alone. */
  preferences: string;
  /** The faults in the installed packages that are hidden from apt. */
  breakage: Breakage;
  native: string;
}>;

/** Calls `work` with the command line of a run. The temporary files that it names exist until `work` has ended. */
export function withCommand<T>(run: AptRun, mode: readonly string[], work: (argv: Argv) => Promise<T>): Promise<T> {
  return withScratch(async (folder) => {
    const preferences = join(folder, "preferences");
    // The first entry for a version is the one that counts.
    await writeFile(preferences, run.preferences + ((await readText(PREFERENCES)) ?? ""));
    const options = [...APT_OPTIONS, ...mode, `-oDir::Etc::Preferences=${preferences}`];
    if (countFaults(run.breakage) === 0) return work(["apt-get", ...options, ...run.words]);

    const status = mode.includes("--simulate") ? join(folder, "status") : STATUS_COPY;
    await writeFile(status, await statusWithout(run.breakage, run.native));
    options.push(`-oDir::State::status=${status}`, "-oDir::Cache::pkgcache=");
    return work(["apt-get", ...options, ...run.words]).finally(() => rm(status, { force: true }));
  });
}

/** Reads `apt-get --simulate`, which gives the present version in square brackets for a package that has one. */
export function parseEffects(output: string): Effect[] {
  const effects = new Map<string, Effect>();
  const rows = output.matchAll(/^(?:Inst|Remv) (\S+)(?: \[([^\s\]]+)\])?(?: \((\S+))?/gm);
  for (const [, name = "", from = "", to = ""] of rows) {
    // To get out of a loop of conflicts, apt may remove a package and then install it again.
    effects.set(name, { name, from: effects.get(name)?.from ?? from, to });
  }
  return [...effects.values()];
}

/** Returns the names under one of apt's headings, such as "The following held packages will be changed". */
export function namesUnder(heading: string, output: string): string[] {
  const rows = new RegExp(`${heading}:\n((?:  .*\n)+)`).exec(output)?.[1] ?? "";
  return rows.split(/\s+/).filter(Boolean);
}
