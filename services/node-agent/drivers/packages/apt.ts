import { namesIn } from "../../../../libs/base/files.js";
import { type Argv, lastLines, run, tryRun } from "../../../../libs/base/programs.js";
import { listSome } from "../../../../libs/base/text.js";
import type { InstalledPackage, PackageManager, PackageRequest } from "./packages.js";
import { satisfies } from "./versions.js";

const UNATTENDED = { DEBIAN_FRONTEND: "noninteractive", APT_LISTCHANGES_FRONTEND: "none", NEEDRESTART_MODE: "l" };
const KEEP_CONFIG_FILES = ["--force-confdef", "--force-confold"];
const APT_OPTIONS = [
  "--quiet",
  "--yes",
  "-oDPkg::Lock::Timeout=10",
  "-oDpkg::Use-Pty=0",
  // apt 2.6 can hang for good in its own delayed retries. The agent retries anyway.
  "-oAcquire::Retries=0",
  // Otherwise a name that matches no package is tried as a regular expression.
  "-oAPT::Cmd::Pattern-Only=true",
  ...KEEP_CONFIG_FILES.map((option) => `-oDpkg::Options::=${option}`),
];
const LISTS_STAY_FRESH_MS = 60_000;
/** Downloads can be stopped safely, so they have a deadline. dpkg has none. */
const UPDATE_TIMEOUT_MS = 600_000;
const DOWNLOAD_TIMEOUT_MS = 3_600_000;

export const QUERY_FORMAT = ["Package", "db:Status-Abbrev", "Version"].map((field) => `\${${field}}`).join("\t");

export function parseInstalled(output: string): Map<string, InstalledPackage> {
  const installed = new Map<string, InstalledPackage>();
  for (const line of output.split("\n")) {
    const [name, status, version] = line.split("\t");
    const [selection, state, error] = status ?? "";
    // `n` is not installed, and `c` is removed with its configuration left.
    if (!name || !version || state === undefined || "nc".includes(state)) continue;
    installed.set(name, { version, held: selection === "h", broken: state !== "i" || error === "R" });
  }
  return installed;
}

async function runUnattended(argv: Argv, timeoutMs = 0): Promise<void> {
  const { code, stdout, stderr } = await tryRun(argv, { env: UNATTENDED, timeoutMs });
  if (code === 0) return;
  // apt prints the unmet dependencies, and dpkg the failing script's name, on standard output.
  const hints = stdout.split("\n").filter((line) => /Depends:|Conflicts:|Breaks:|^dpkg: error/.test(line));
  throw new Error(`${argv[0]}: ${lastLines(`${hints.join("\n")}\n${stderr}`, 8)}`);
}

export class Apt implements PackageManager {
  #updatedAtMs = Number.NEGATIVE_INFINITY;

  async installed(): Promise<Map<string, InstalledPackage>> {
    return parseInstalled(await run(["dpkg-query", "--show", `--showformat=${QUERY_FORMAT}\n`]));
  }

  async install(requests: readonly PackageRequest[]): Promise<void> {
    const installed = await this.installed();
    await this.#finishInterrupted();
    await this.#updateLists();
    const targets: string[] = [];
    for (const { name, version } of requests)
      targets.push(version ? `${name}=${await resolveVersion(name, version)}` : name);
    const flags = ["--no-remove"];
    if (requests.some(({ version }) => version)) flags.push("--allow-downgrades");
    if (requests.some(({ name }) => installed.get(name)?.broken)) flags.push("--reinstall");

    // Lifting only these holds, where --allow-change-held-packages would let apt move any held package.
    const held = requests.map(({ name }) => name).filter((name) => installed.get(name)?.held);
    for (const name of held) await this.setHold(name, false);
    try {
      const install = ["install", ...APT_OPTIONS, ...flags, "--", ...targets];
      await runUnattended(["apt-get", "--download-only", ...install], DOWNLOAD_TIMEOUT_MS);
      await runUnattended(["apt-get", ...install]);
    } finally {
      for (const name of held) await this.setHold(name, true);
    }
  }

  async remove(names: readonly string[]): Promise<void> {
    await this.#finishInterrupted();
    // `apt-get remove` would take along whatever depends on them.
    await runUnattended(["dpkg", "--remove", "--", ...names]);
  }

  async setHold(name: string, held: boolean): Promise<void> {
    await runUnattended(["apt-mark", held ? "hold" : "unhold", "--", name]);
  }

  /** apt refuses all work while dpkg's journal has entries. */
  async #finishInterrupted(): Promise<void> {
    if ((await namesIn("/var/lib/dpkg/updates")).length === 0) return;
    // What this cannot configure, the install that follows unpacks again or reports.
    await tryRun(["dpkg", ...KEEP_CONFIG_FILES, "--configure", "--pending"], { env: UNATTENDED });
  }

  async #updateLists(): Promise<void> {
    if (performance.now() - this.#updatedAtMs < LISTS_STAY_FRESH_MS) return;
    await runUnattended(["apt-get", ...APT_OPTIONS, "--error-on=any", "update"], UPDATE_TIMEOUT_MS);
    this.#updatedAtMs = performance.now();
  }
}

async function resolveVersion(name: string, wanted: string): Promise<string> {
  // Highest first, in dpkg's order.
  const rows = (await run(["apt-cache", "-oAPT::Cmd::Pattern-Only=true", "madison", "--", name])).split("\n");
  const offered = rows.filter((row) => row.endsWith("Packages")).map((row) => row.split("|")[1]?.trim() ?? "");
  const found = offered.find((version) => satisfies(version, wanted));
  if (found) return found;
  const choice = offered.length > 0 ? `they have ${listSome([...new Set(offered)])}` : "they have no such package";
  throw new Error(`version ${wanted} is not in this host's repositories; ${choice}`);
}
