// Reads and sets holds, which dnf calls version locks. dnf 4 has them from a plugin, and dnf 5 has them built in.
import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../../../../../libs/base/errors.js";
import { readText, withScratch } from "../../../../../../libs/base/files.js";
import type { Argv } from "../../../../../../libs/base/programs.js";
import { runManager } from "../../host/package-manager.js";
import { type DnfVersion, dnfCommand, runDnf } from "./commands.js";
import { readMainOption } from "./config-files.js";

export const PLUGIN_PACKAGE = "python3-dnf-plugin-versionlock";
export const LOCK_FILES = { 4: "/etc/dnf/plugins/versionlock.list", 5: "/etc/dnf/versionlock.toml" } as const;

const PLUGIN_FOLDER = "/etc/dnf/plugins";
const PLUGIN_CONFIG = "versionlock.conf";

const WITHOUT_REPOSITORIES = "--disablerepo=*";

/** In dnf 4's file, a lock is `NAME-EPOCH:VERSION-RELEASE.*`, or `EPOCH:NAME-VERSION-RELEASE.*` if yum wrote it. */
function nameLockedBy(line: string): string | undefined {
  return /^(?:\d+:)?([^#!\s]\S*)-[^-\s]+-[^-\s]+$/.exec(line.trim())?.[1];
}

/** The locks that dnf 5 last listed. It is asked again only when the text of its file has changed. */
let lastListing = { fileText: "", names: [] as readonly string[] };

async function namesListedByDnf5(fileText: string): Promise<readonly string[]> {
  if (fileText === "") return [];
  if (fileText !== lastListing.fileText) {
    const output = await runDnf(5, [WITHOUT_REPOSITORIES, "versionlock", "list"]);
    // An entry with `!=` only excludes one version.
    const locks = output.matchAll(/^Package name: (\S+)\n(?:.+\n)*?(?:evr|version) (?!!=)/gm);
    lastListing = { fileText, names: [...locks].map(([, name = ""]) => name) };
  }
  return lastListing.names;
}

export function isPluginMissing(version: DnfVersion): boolean {
  return version === 4 && !existsSync(join(PLUGIN_FOLDER, PLUGIN_CONFIG));
}

async function readLockFile(version: DnfVersion): Promise<string> {
  const path = version === 5 ? LOCK_FILES[5] : await readMainOption(join(PLUGIN_FOLDER, PLUGIN_CONFIG), "locklist");
  if (!path) return "";
  return (await readText(path)) ?? "";
}

/** Resolves to the names of the locked packages. A lock holds a package in all its architectures. */
export async function lockedNames(version: DnfVersion): Promise<Set<string>> {
  const text = await readLockFile(version);
  if (version === 5) return new Set(await namesListedByDnf5(text));
  return new Set(text.split("\n").flatMap((line) => nameLockedBy(line) ?? []));
}

export async function setLocks(version: DnfVersion, names: readonly string[], locked: boolean): Promise<void> {
  if (names.length === 0) return;
  try {
    await runDnf(version, [WITHOUT_REPOSITORIES, "versionlock", locked ? "add" : "delete", ...names]);
  } catch (error) {
    if (!messageOf(error).includes("No such command")) throw error;
    const remedy = isPluginMissing(version)
      ? `install ${PLUGIN_PACKAGE}`
      : `enable it in ${PLUGIN_FOLDER}/${PLUGIN_CONFIG}`;
    throw new Error(`dnf cannot hold a version without its versionlock plugin; ${remedy}`);
  }
}

/**
 * A lock hides every other version of its package. This gives `work` a form of a dnf command that does not see the
 * locks on `names`, while the host keeps them.
 */
export async function withoutLocks<T>(
  version: DnfVersion,
  names: readonly string[],
  command: Argv,
  work: (command: Argv) => Promise<T>,
): Promise<T> {
  if (names.length === 0) return work(command);
  const text = await readLockFile(version);
  return withScratch(async (folder) => {
    const copy = join(folder, "locks");
    if (version === 4) {
      const remaining = text.split("\n").filter((line) => !names.includes(nameLockedBy(line) ?? ""));
      await writeFile(copy, remaining.join("\n"));
      await writeFile(join(folder, PLUGIN_CONFIG), `[main]\nlocklist=${copy}\n`);
      const [program, ...words] = command;
      return work([program, `--setopt=pluginconfpath=${PLUGIN_FOLDER},${folder}`, ...words]);
    }
    await writeFile(copy, text);
    const unlock = dnfCommand(5, [WITHOUT_REPOSITORIES, "versionlock", "delete", ...names]);
    await runManager(withLockFileMounted(copy, unlock), {});
    return work(withLockFileMounted(copy, command));
  });
}

/**
 * Runs dnf 5 with `path` mounted over its file of locks, in a mount namespace of its own. It has no option for that
 * file's path, and `disable_excludes=*` would drop the administrator's exclusions along with the locks.
 */
function withLockFileMounted(path: string, command: Argv): Argv {
  return ["unshare", "--mount", "sh", "-c", `mount --bind "$0" ${LOCK_FILES[5]} && exec "$@"`, path, ...command];
}
