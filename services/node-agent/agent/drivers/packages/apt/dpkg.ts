// Reads the installed packages from dpkg.
import { readdir, readFile } from "node:fs/promises";
import { sha256 } from "../../../../../../libs/base/digest.js";
import { unlessMissing } from "../../../../../../libs/base/files.js";
import { run } from "../../../../../../libs/base/programs.js";
import type { InstalledPackage } from "../../host/installed-packages.js";
import { parseDependencies, qualifiedName } from "./records.js";

export const DPKG_STATUS = "/var/lib/dpkg/status";
const DPKG_JOURNAL = "/var/lib/dpkg/updates";
const DPKG_NEW_TRIGGERS = "/var/lib/dpkg/triggers/Unincorp";

const QUERY_FIELDS = ["Package", "db:Status-Abbrev", "Version", "Architecture", "Multi-Arch", "Provides"];

export type DpkgPackage = InstalledPackage &
  Readonly<{
    halfUnpacked: boolean;
    architecture: string;
    /** The virtual packages that it provides. As with real ones, a foreign architecture is part of the name. */
    provides: readonly string[];
  }>;

/** The package dpkg always has the host's own architecture, which saves running a program to find that out. */
export function nativeArchitectureOf(installed: ReadonlyMap<string, DpkgPackage>): string {
  return installed.get("dpkg")?.architecture ?? "";
}

/** Reads the output of `dpkg-query`, which has the `QUERY_FIELDS` of one package on each line. */
export function parseInstalled(output: string): Map<string, DpkgPackage> {
  const rows = output.split("\n").map((line) => line.split("\t"));
  const native = rows.find(([name]) => name === "dpkg")?.[3] ?? "";
  const installed = new Map<string, DpkgPackage>();
  for (const [name, status, version, architecture = "", multiArch, provided] of rows) {
    // The status has one letter each for what is wanted, for the package's state, and for an error.
    const [selection, state, error] = status ?? "";
    // `n` is not installed, and `c` is removed with its configuration left.
    if (!name || !version || state === undefined || "nc".includes(state)) continue;
    const halfUnpacked = state === "H" || error === "R";
    const providedArchitecture = multiArch === "foreign" ? native : architecture;
    const provides = provided ? parseDependencies(provided).flat() : [];
    installed.set(qualifiedName(name, architecture, native), {
      version,
      held: selection === "h",
      broken: state !== "i" || halfUnpacked,
      halfUnpacked,
      architecture,
      provides: provides.map((each) => qualifiedName(each.name, providedArchitecture, native)),
    });
  }
  return installed;
}

/** Resolves to a digest of all that `dpkg-query` reads, or to undefined while dpkg's journal has entries. */
async function digestOfDatabase(): Promise<string | undefined> {
  const [journal = [], ...files] = await Promise.all([
    unlessMissing(readdir(DPKG_JOURNAL)),
    unlessMissing(readFile(DPKG_STATUS)),
    unlessMissing(readFile(DPKG_NEW_TRIGGERS)),
  ]);
  return journal.length > 0 ? undefined : files.map((bytes = Buffer.alloc(0)) => sha256(bytes)).join();
}

/** Starting `dpkg-query` is a fifth of the work of a pass, so its answer is kept while the database has the same bytes. */
let lastAnswer: Readonly<{ digest: string; installed: ReadonlyMap<string, DpkgPackage> }> | undefined;

export async function installedPackages(): Promise<ReadonlyMap<string, DpkgPackage>> {
  const digest = await digestOfDatabase();
  if (lastAnswer && lastAnswer.digest === digest) return lastAnswer.installed;

  const format = QUERY_FIELDS.map((field) => `\${${field}}`).join("\t");
  const installed = parseInstalled(await run(["dpkg-query", "--show", `--showformat=${format}\n`]));
  const hasStayed = digest !== undefined && digest === (await digestOfDatabase());
  if (hasStayed) lastAnswer = { digest, installed };
  return installed;
}
