// Fetches apt's package lists from the sources that answer.
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { withScratch } from "../../../../../../libs/base/files.js";
import { groupBy } from "../../../../../../libs/base/order.js";
import { run, tryRun } from "../../../../../../libs/base/programs.js";
import type { PackageRequest, ProxyEnvironment } from "../../host/installed-packages.js";
import { managerError, REFRESH_TIMEOUT_MS } from "../../host/package-manager.js";
import {
  type DeadSource,
  freshForMs,
  isSameSource,
  type RefreshOutcome,
  type SourceAddress,
  type SourceEntry,
} from "../../host/package-sources.js";
import { APT_OPTIONS } from "./commands.js";
import { formatEntry, readEntries } from "./entries.js";
import { parseDeadSources, withoutLogins } from "./failures.js";

/** These options keep a run with other sources or lists from replacing the host's package cache. */
export const WITHOUT_CACHE = ["-oDir::Cache::pkgcache=", "-oDir::Cache::srcpkgcache="];

/** Resolves to the options that give apt these sources, in the deb822 format, in place of the host's. */
export async function onlySources(folder: string, text: string): Promise<string[]> {
  await writeFile(join(folder, "only.sources"), text);
  return ["-oDir::Etc::SourceList=/dev/null", `-oDir::Etc::SourceParts=${folder}`];
}

/**
 * Runs `apt-get update`. It rejects only if apt could not try the sources at all, as when another program has its lock.
 */
export async function aptUpdate(
  options: readonly string[],
  listed: readonly SourceAddress[],
  proxy: ProxyEnvironment,
): Promise<Readonly<{ dead: DeadSource[]; stderr: string }>> {
  const { code, stdout, stderr } = await tryRun(["apt-get", ...APT_OPTIONS, ...options, "--error-on=any", "update"], {
    env: proxy,
    timeoutMs: REFRESH_TIMEOUT_MS,
  });
  const dead = code === 0 ? [] : parseDeadSources({ stdout, stderr }, listed);
  if (code !== 0 && dead.length === 0) throw await managerError("apt-get", { stdout, stderr });
  return { dead, stderr };
}

const serverOf = ({ url }: SourceAddress): string => /^\w+:\/\/[^/]+/.exec(url)?.[0] ?? "";
const withoutPort = (server: string): string => server.replace(/:\d+$/, "");

/**
 * After one port of a server has failed, apt gives up on its other ports too, and says that it cannot resolve the name.
 * Those sources therefore get a run of their own. Resolves to the sources that are dead even then.
 */
async function retryOtherPorts(
  dead: readonly DeadSource[],
  entries: readonly SourceEntry[],
  proxy: ProxyEnvironment,
): Promise<DeadSource[]> {
  const byServer = groupBy(dead, serverOf);
  const stillDead: DeadSource[] = [];
  for (const [server, sources] of byServer) {
    const hasDeadPort = [...byServer.keys()].some(
      (other) => other !== server && withoutPort(other) === withoutPort(server),
    );
    const own = entries.filter((entry) => entry.hasPackages && sources.some((source) => isSameSource(source, entry)));
    if (!hasDeadPort || own.length === 0) {
      stillDead.push(...sources);
      continue;
    }
    await withScratch(async (folder) => {
      const only = await onlySources(folder, own.map(formatEntry).join("\n"));
      const options = [...only, ...WITHOUT_CACHE, "--no-list-cleanup"];
      const retry = await aptUpdate(options, own, proxy);
      stillDead.push(...retry.dead);
    });
  }
  return stillDead;
}

/** Reads `apt-cache madison`, whose rows end in `URL SUITE/COMPONENT ARCHITECTURE Packages` or `URL PATH Packages`. */
function parseOrigins(output: string): (PackageRequest & SourceAddress)[] {
  const rows = [...withoutLogins(output).matchAll(/^ *(\S+) \| +(\S+) \| (\S+) (\S*)( \S+)? Packages$/gm)];
  return rows.map(([, name = "", version = "", url = "", place = "", architecture]) => {
    const suite = architecture ? place.replace(/\/[^/]*$/, "") : place;
    return { name, version, url, suite };
  });
}

/** The package lists that apt keeps of the host's sources. */
export class AptLists {
  #lastRefresh: RefreshOutcome | undefined;
  #refreshedAtMs = Number.NEGATIVE_INFINITY;

  get lastRefresh(): RefreshOutcome | undefined {
    return this.#lastRefresh;
  }

  /** apt updates the lists of the sources that answer, and keeps the old lists of the others. */
  async refresh(proxy: ProxyEnvironment): Promise<void> {
    this.#refreshedAtMs = Number.NEGATIVE_INFINITY;
    const entries = await readEntries();
    const update = await aptUpdate([], entries, proxy);
    const dead = await retryOtherPorts(update.dead, entries, proxy);
    const areAllDead = dead.length > 0 && entries.every((entry) => dead.some((source) => isSameSource(source, entry)));
    this.#lastRefresh = { atMs: Date.now(), dead, areAllDead };
    this.#refreshedAtMs = performance.now();
  }

  /** Refreshes the lists before an install, unless they were fetched a moment ago. */
  async ensureFresh(proxy: ProxyEnvironment): Promise<void> {
    if (performance.now() - this.#refreshedAtMs > freshForMs(this.#lastRefresh)) await this.refresh(proxy);
  }

  /** Leaves out the upgrades that only a dead source's old lists offer, as one failed download would stop them all. */
  async withoutUnreachable(upgrades: readonly PackageRequest[]): Promise<PackageRequest[]> {
    const dead = this.#lastRefresh?.dead ?? [];
    if (dead.length === 0 || upgrades.length === 0) return [...upgrades];
    const names = upgrades.map(({ name }) => name);
    const origins = parseOrigins(await run(["apt-cache", "-oAPT::Cmd::Pattern-Only=true", "madison", "--", ...names]));
    const isDead = (origin: SourceAddress): boolean => dead.some((source) => isSameSource(source, origin));
    return upgrades.filter(({ name, version }) => {
      const offering = origins.filter((origin) => origin.name === name && origin.version === version);
      return offering.length === 0 || !offering.every(isDead);
    });
  }
}
