// dnf knows a security fix only from its repository's errata. CentOS Stream and most vendors publish none.
import { join } from "node:path";
import { namesIn, readText } from "../../../../../../libs/base/files.js";
import type { DnfVersion } from "./commands.js";
import { readMainOption } from "./config-files.js";
import type { DnfLists } from "./lists.js";
import { keyOf } from "./rpms.js";

async function cacheFolder(version: DnfVersion): Promise<string> {
  const configured = await readMainOption("/etc/dnf/dnf.conf", version === 5 ? "system_cachedir" : "cachedir");
  return configured ?? (version === 5 ? "/var/cache/libdnf5" : "/var/cache/dnf");
}

/** Checks the repository's index, which dnf keeps in a folder `ID-HASH` of its cache. */
async function hasErrata(cache: string, id: string): Promise<boolean> {
  const folders = (await namesIn(cache)).filter((name) => /^(.+)-[0-9a-f]{16}$/.exec(name)?.[1] === id);
  const indexes = await Promise.all(folders.map((name) => readText(join(cache, name, "repodata/repomd.xml"))));
  return indexes.some((index) => /type=["']updateinfo["']/.test(index ?? ""));
}

/** Finds the installed packages that have a newer version in a repository without errata, by that repository's id. */
export async function upgradesWithoutErrata(version: DnfVersion, lists: DnfLists): Promise<Map<string, string[]>> {
  const output = await lists.repoquery(["--upgrades", "--queryformat=%{repoid} %{name} %{arch}\n"]);
  const byRepository = new Map<string, string[]>();
  for (const [, id = "", name = "", arch = ""] of output.matchAll(/^(\S+) (\S+) (\w+)$/gm)) {
    byRepository.set(id, [...(byRepository.get(id) ?? []), keyOf({ name, arch })]);
  }
  const cache = await cacheFolder(version);
  for (const id of [...byRepository.keys()]) {
    if (await hasErrata(cache, id)) byRepository.delete(id);
  }
  return byRepository;
}
