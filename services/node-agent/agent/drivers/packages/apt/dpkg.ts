// Reads the installed packages from dpkg.
import { run } from "../../../../../../libs/base/programs.js";
import type { InstalledPackage } from "../../host/installed-packages.js";
import { parseDependencies, qualifiedName } from "./records.js";

export const DPKG_STATUS = "/var/lib/dpkg/status";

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

export async function installedPackages(): Promise<Map<string, DpkgPackage>> {
  const format = QUERY_FIELDS.map((field) => `\${${field}}`).join("\t");
  return parseInstalled(await run(["dpkg-query", "--show", `--showformat=${format}\n`]));
}
