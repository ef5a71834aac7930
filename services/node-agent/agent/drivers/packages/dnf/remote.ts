// Reads rpm repositories with a cache of its own, so that nothing on the host changes.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { withScratch } from "../../../../../../libs/base/files.js";
import { REFRESH_TIMEOUT_MS, type Remote, type RepositorySource, runManager } from "../../host/package-manager.js";
import { type DnfVersion, FAIL_ON_DEAD, runDnf, SKIP_DEAD, withKubernetes } from "./commands.js";
import { enabledRepositories, REPOSITORY_FOLDERS, sourceFile } from "./config-files.js";
import { fetchLists, QUERY_FORMAT } from "./lists.js";
import { keyOf, parseRpms } from "./rpms.js";

/** Resolves to the options for a run that keeps its lists in `folder`. If `source` is given, dnf reads only that. */
async function privateOptions(
  version: DnfVersion,
  folder: string,
  source: RepositorySource | undefined,
): Promise<string[]> {
  const options = [`--setopt=cachedir=${folder}/cache`];
  // dnf 5 uses this other folder when root runs it.
  if (version === 5) options.push(`--setopt=system_cachedir=${folder}/cache`);
  if (source === undefined) return options;
  await writeFile(join(folder, "only.repo"), sourceFile(source.name, source.repository, source.keyPath).content);
  return [...options, `--setopt=reposdir=${folder}`, `--repo=oakum-${source.name}`];
}

export function dnfRemote(version: DnfVersion): Remote {
  return {
    format: "rpm",
    sourcePaths: REPOSITORY_FOLDERS.map((folder) => `${folder}/`),
    async fetch(url, path, env, timeoutMs) {
      const options = ["--silent", "--show-error", "--fail", "--globoff", "--location", "--proto-redir", "=https"];
      await runManager(["curl", ...options, "--output", path, "--url", url], { env, timeoutMs });
    },
    offers: (names, source, proxy) =>
      withScratch(async (folder) => {
        const options = [...(await privateOptions(version, folder, source)), source ? FAIL_ON_DEAD : SKIP_DEAD];
        const words = [...options, withKubernetes(version), "repoquery", QUERY_FORMAT, ...names];
        const found = parseRpms(await runDnf(version, words, proxy, REFRESH_TIMEOUT_MS));
        return new Map(names.map((name) => [name, found.flatMap((rpm) => (keyOf(rpm) === name ? rpm.version : []))]));
      }),
    trySource: (source, proxy) =>
      withScratch(async (folder) => {
        const failure = await fetchLists(version, await privateOptions(version, folder, source), proxy);
        if (failure) throw new Error(failure.message);
      }),
    isListed: async () => false,
    entries: async () =>
      (await enabledRepositories()).flatMap(({ path, urls }) =>
        urls.map((url) => ({ path, url, suite: "", components: [], hasPackages: true, settings: {} })),
      ),
  };
}
