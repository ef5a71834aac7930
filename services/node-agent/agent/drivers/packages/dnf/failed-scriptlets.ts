// rpm counts a package as installed even if the scriptlet that sets it up has failed, and keeps no record of the
// failure. The agent keeps one here, so that such a package counts as unfinished, as it does with dpkg.
import { mkdir, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { readJson, replaceFile } from "../../../../../../libs/base/files.js";
import { tryRun } from "../../../../../../libs/base/programs.js";

/**
 * For each package's name, the installation that failed. A later installation, such as an administrator's, clears it.
 */
type Failures = Readonly<Record<string, string>>;

/** dnf 4 gives the package's name, and dnf 5 adds its version. */
const FAILURE =
  /^Error in POST(?:IN|TRANS) scriptlet in rpm package (\S+)$|error in %post(?:trans)? scriptlet: (\S+)-[^-\s]+-[^-\s]+$/gim;

export function namesWithFailedScriptlets(output: string): string[] {
  return [...output.matchAll(FAILURE)].map(([, fromDnf4, fromDnf5]) => fromDnf4 ?? fromDnf5 ?? "");
}

/** Resolves to a text that identifies the present installation of a package. */
async function installationOf(name: string): Promise<string> {
  return (await tryRun(["rpm", "--query", "--queryformat=%{EVR} %{INSTALLTID};", "--", name])).stdout;
}

export class FailedScriptlets {
  readonly #path: string;

  constructor(path: string) {
    this.#path = path;
  }

  /** Lists the packages whose present installation has a failed scriptlet. */
  async names(): Promise<string[]> {
    // Only root can read the record, and `oakum host plan` runs without root too.
    const failures = (await readJson<Failures>(this.#path).catch(() => undefined)) ?? {};
    const names: string[] = [];
    for (const [name, installation] of Object.entries(failures)) {
      if ((await installationOf(name)) === installation) names.push(name);
    }
    return names;
  }

  /** Adds the packages in `failed`, and forgets earlier failures of those in `installedAgain`. */
  async record(failed: readonly string[], installedAgain: readonly string[]): Promise<void> {
    const earlier = (await this.names()).filter((name) => !installedAgain.includes(name));
    const names = [...earlier, ...failed];
    if (names.length === 0) return rm(this.#path, { force: true });
    const entries = await Promise.all(names.map(async (name) => [name, await installationOf(name)]));
    await mkdir(dirname(this.#path), { recursive: true, mode: 0o700 });
    await replaceFile(this.#path, JSON.stringify(Object.fromEntries(entries)));
  }
}
