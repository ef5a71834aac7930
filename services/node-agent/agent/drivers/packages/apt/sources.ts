// Writes apt's sources, and reads repositories without touching the host's own lists.
import { chmod, mkdir, realpath, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import type { Repository } from "../../../../../../libs/api/index.js";
import { withScratch } from "../../../../../../libs/base/files.js";
import { OWN_FILE_HEADER } from "../../../../shared/managed-files.js";
import type { ProxyEnvironment } from "../../host/installed-packages.js";
import type { OwnFile } from "../../host/own-files.js";
import type { Remote, RepositorySource } from "../../host/package-manager.js";
import { type DeadSource, isSameSource, type SourceEntry } from "../../host/package-sources.js";
import { isArmoured } from "../openpgp-packets.js";
import { runUnattended, versionsOf } from "./commands.js";
import { formatEntry, MAIN_LIST, NATIVE_ARCHITECTURE, readEntries, SOURCES_FOLDER } from "./entries.js";
import { aptUpdate, onlySources, WITHOUT_CACHE } from "./lists.js";

const OTHERS_MAY_READ = 0o004;
const OTHERS_MAY_ENTER = 0o001;

/** Builds the file with which oakum declares a repository to apt. */
export function sourceFile(
  name: string,
  { url, suite, components }: Repository,
  keyPath: string,
  settings: SourceEntry["settings"] = { "Signed-By": keyPath },
): OwnFile {
  const content = OWN_FILE_HEADER + formatEntry({ url, suite, components, settings });
  return { path: `${SOURCES_FOLDER}/oakum-${name}.sources`, content };
}

/** Resolves to the options that make apt keep its lists in `folder`. If `source` is given, apt reads only that. */
async function scratchOptions(folder: string, source: RepositorySource | undefined): Promise<string[]> {
  // apt fetches and verifies as a user of its own.
  await chmod(folder, 0o755);
  await mkdir(join(folder, "lists/partial"), { recursive: true });
  const options = [`-oDir::State::Lists=${folder}/lists`, ...WITHOUT_CACHE];
  if (source === undefined) return options;
  const { name, repository, keyPath, settings } = source;
  return [...options, ...(await onlySources(folder, sourceFile(name, repository, keyPath, settings).content))];
}

/** apt only warns of a component that the repository lacks, and then goes on without it. */
function missingComponents({ components }: Repository, stderr: string): string[] {
  const warnings = stderr.split("\n").filter((line) => line.startsWith("W: Skipping acquire"));
  return components.filter((component) =>
    warnings.some((line) => line.includes(`'${component}/binary-${NATIVE_ARCHITECTURE}/Packages'`)),
  );
}

async function fetchAlone(
  source: RepositorySource,
  options: readonly string[],
  proxy: ProxyEnvironment,
): Promise<void> {
  const { dead, stderr } = await aptUpdate(options, [source.repository], proxy);
  if (dead.length > 0) throw new Error(dead.map(({ message }) => message).join("; "));
  const missing = missingComponents(source.repository, stderr);
  if (missing.length > 0) throw new Error(`it has no component ${missing.join(" or ")}`);
}

/** Whether every user, and so apt's own, can reach a path. The path must have no symbolic links in it. */
async function isOpenToAll(path: string, neededBit: number): Promise<boolean> {
  if (((await stat(path)).mode & neededBit) === 0) return false;
  return path === "/" || isOpenToAll(dirname(path), OTHERS_MAY_ENTER);
}

export const remote: Remote = {
  format: "deb",
  sourcePaths: [MAIN_LIST, `${SOURCES_FOLDER}/`],
  entries: readEntries,
  async fetch(url, path, proxy, timeoutMs) {
    const options = ["-oAPT::Sandbox::User=root", "-oAcquire::Retries=0"];
    await runUnattended(["/usr/lib/apt/apt-helper", ...options, "download-file", url, path], proxy, timeoutMs);
  },
  trySource: (source, proxy) =>
    withScratch(async (folder) => fetchAlone(source, await scratchOptions(folder, source), proxy)),
  offers: (names, source, proxy) =>
    withScratch(async (folder) => {
      const options = await scratchOptions(folder, source);
      let dead: DeadSource[] = [];
      if (source) await fetchAlone(source, options, proxy);
      else dead = (await aptUpdate(options, await readEntries(), proxy)).dead;

      const offers = new Map<string, string[]>();
      for (const name of names) offers.set(name, await versionsOf(name, options));
      // A dead source matters only if the packages may be in it.
      const isAnyMissing = [...offers.values()].some((versions) => versions.length === 0);
      if (dead.length > 0 && isAnyMissing) throw new Error(dead.map(({ message }) => message).join("; "));
      return offers;
    }),
  async isListed(url) {
    const hostEntries = (await readEntries()).filter(({ path }) => !basename(path).startsWith("oakum-"));
    return hostEntries.some((entry) => isSameSource(entry, { url, suite: "" }));
  },
  async canUseKey(path, content) {
    // apt infers a key's format from the file's name alone.
    if (!path.endsWith(isArmoured(content) ? ".asc" : ".gpg")) return false;
    return isOpenToAll(await realpath(path), OTHERS_MAY_READ);
  },
};
