import { run } from "../../../../../../libs/base/programs.js";
import type { InstalledPackage } from "../../host/installed-packages.js";
import { parseDependencies, qualifiedName } from "./records.js";

export const DPKG_STATUS = "/var/lib/dpkg/status";

const QUERY_FIELDS = ["Package", "db:Status-Abbrev", "Version", "Architecture", "Multi-Arch", "Provides"];

export type DpkgPackage = InstalledPackage &
  Readonly<{
    halfUnpacked: boolean;
    architecture: string;
    /** The other names that it answers to, spelt as those of packages are. */
    provides: readonly string[];
  }>;

/** dpkg itself is always of the host's own architecture, which saves asking for that. */
export function nativeArchitectureOf(installed: ReadonlyMap<string, DpkgPackage>): string {
  return installed.get("dpkg")?.architecture ?? "";
}

export function parseInstalled(output: string): Map<string, DpkgPackage> {
  const rows = output.split("\n").map((line) => line.split("\t"));
  const native = rows.find(([name]) => name === "dpkg")?.[3] ?? "";
  const installed = new Map<string, DpkgPackage>();
  for (const [name, status, version, architecture = "", multiArch, provided] of rows) {
    const [selection, state, error] = status ?? "";
    // `n` is not installed, and `c` is removed with its configuration left.
    if (!name || !version || state === undefined || "nc".includes(state)) continue;
    const halfUnpacked = state === "H" || error === "R";
    const serves = multiArch === "foreign" ? native : architecture;
    const provides = provided ? parseDependencies(provided).flat() : [];
    installed.set(qualifiedName(name, architecture, native), {
      version,
      held: selection === "h",
      broken: state !== "i" || halfUnpacked,
      halfUnpacked,
      architecture,
      provides: provides.map((each) => qualifiedName(each.name, serves, native)),
    });
  }
  return installed;
}

export async function installedPackages(): Promise<Map<string, DpkgPackage>> {
  const format = QUERY_FIELDS.map((field) => `\${${field}}`).join("\t");
  return parseInstalled(await run(["dpkg-query", "--show", `--showformat=${format}\n`]));
}
