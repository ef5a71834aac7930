// Fetches and queries the repositories' package lists.
import { tryRun } from "../../../../../../libs/base/programs.js";
import type { ProxyEnvironment } from "../../host/installed-packages.js";
import { managerError, REFRESH_TIMEOUT_MS } from "../../host/package-manager.js";
import { type DeadSource, freshForMs, type RefreshOutcome } from "../../host/package-sources.js";
import { type DnfVersion, dnfCommand, FAIL_ON_DEAD, requireUnlocked, runDnf, SKIP_DEAD } from "./commands.js";
import { enabledRepositories } from "./config-files.js";
import { parseRpms, type Rpm } from "./rpms.js";

/** Matches the ways in which dnf 4 and dnf 5 name the repository that has failed. */
const FAILED_REPOSITORY = /\b(?:for repo|for repository|repository:?) ['"]([^'"\s]+)['"]/;
/** Matches the lines that say why a download failed. dnf's last line says only that it did. */
const DOWNLOAD_FAILURE = /^(?:>>>| +-) (.*)$/gm;

/** dnf 4 ends each record with a newline, and dnf 5 does not. An empty line does no harm. */
export const QUERY_FORMAT = "--queryformat=%{name} %{epoch}:%{version}-%{release} %{arch}\n";

/** Fetches the lists that `options` select. Resolves to the first repository that fails, if one does. */
export async function fetchLists(
  version: DnfVersion,
  options: readonly string[],
  proxy: ProxyEnvironment,
): Promise<Readonly<{ id: string; message: string }> | undefined> {
  await requireUnlocked(version);
  const command = dnfCommand(version, ["--assumeyes", "--refresh", FAIL_ON_DEAD, ...options, "makecache"]);
  const { code, stdout, stderr } = await tryRun(command, { env: proxy, timeoutMs: REFRESH_TIMEOUT_MS });
  if (code === 0) return undefined;
  const lastLine = stderr.trimEnd().split("\n").at(-1) ?? "";
  const id = FAILED_REPOSITORY.exec(lastLine)?.[1];
  if (id === undefined) throw await managerError("dnf", { stdout, stderr });

  // dnf 5 fetches several repositories at once, so some of the causes may be another repository's.
  const url = /\(\w+: "([^"]+)"\)/.exec(lastLine)?.[1] ?? "";
  const cause = [...stderr.matchAll(DOWNLOAD_FAILURE)].map(([, text = ""]) => text).find((text) => text.includes(url));
  const { message } = await managerError("dnf", { stdout: "", stderr: cause ?? lastLine });
  return { id, message };
}

/** The package lists that dnf keeps of the host's repositories. */
export class DnfLists {
  readonly #version: DnfVersion;
  #deadIds: readonly string[] = [];
  lastRefresh: RefreshOutcome | undefined;

  constructor(version: DnfVersion) {
    this.#version = version;
  }

  /**
   * Fetches the lists, and finds the dead repositories. If dnf 5 were told to skip those, it would not say which they
   * are. Each one is therefore allowed to fail a run, and is left out of the next.
   */
  async refresh(proxy: ProxyEnvironment): Promise<void> {
    const repositories = await enabledRepositories();
    const dead = new Map<string, DeadSource>();
    const areAllDead = (): boolean => dead.size > 0 && repositories.every(({ id }) => dead.has(id));
    while (!areAllDead()) {
      const failure = await fetchLists(this.#version, disabling([...dead.keys()]), proxy);
      if (failure === undefined) break;
      if (dead.has(failure.id)) throw new Error(failure.message);
      const url = repositories.find(({ id }) => id === failure.id)?.address ?? failure.id;
      dead.set(failure.id, { url, suite: "", message: failure.message });
    }
    this.#deadIds = [...dead.keys()];
    this.lastRefresh = { atMs: Date.now(), dead: [...dead.values()], areAllDead: areAllDead() };
  }

  async refreshUnlessFresh(proxy: ProxyEnvironment): Promise<void> {
    const ageMs = Date.now() - (this.lastRefresh?.atMs ?? 0);
    if (ageMs < 0 || ageMs >= freshForMs(this.lastRefresh)) await this.refresh(proxy);
  }

  /**
   * Resolves to options that keep a run away from dead repositories, whose old lists offer what cannot be downloaded.
   */
  async withoutDead(): Promise<string[]> {
    if (this.#deadIds.length === 0) return [SKIP_DEAD];
    // dnf 5 refuses to disable a repository that has been removed since.
    const stillListed = (await enabledRepositories()).map(({ id }) => id).filter((id) => this.#deadIds.includes(id));
    return [SKIP_DEAD, ...disabling(stillListed)];
  }

  /** Runs `repoquery` on the lists that the host has, and resolves to its output. */
  async repoquery(words: readonly string[]): Promise<string> {
    const options = ["--cacheonly", ...(await this.withoutDead())];
    return runDnf(this.#version, [...options, "repoquery", ...words], {}, REFRESH_TIMEOUT_MS);
  }

  /** Resolves to the matching packages, the highest version first. */
  async query(words: readonly string[]): Promise<Rpm[]> {
    return parseRpms(await this.repoquery([QUERY_FORMAT, ...words]));
  }
}

function disabling(ids: readonly string[]): string[] {
  return ids.map((id) => `--disablerepo=${id}`);
}
