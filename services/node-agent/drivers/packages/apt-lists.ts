// Fetches apt's package lists, and finds out which sources have failed.
import { groupBy } from "../../../../libs/base/order.js";
import { lastLines, run, tryRun } from "../../../../libs/base/programs.js";
import { APT_OPTIONS } from "./apt-commands.js";
import { readEntries } from "./apt-entries.js";
import { type Environment, managerError, type PackageRequest, REFRESH_TIMEOUT_MS } from "./manager.js";
import { type DeadSource, isSameSource, locationOf, type RefreshOutcome, type SourceAddress } from "./sources.js";

const LISTS_STAY_FRESH_MS = 60_000;

/** apt names a source either as `URL SUITE InRelease`, or by the URL of one of its files. */
const NAMED_SOURCE = /(?:^|[\s'])([\w+.-]+:\/\S*) (\S*) (?:In)?Release\b/;
const NAMED_FILE = /(?:Failed to fetch|Release file for) (\S+)/;
const FILE_IN_SUITE =
  /^(.*)\/dists\/(.+?)\/(?:InRelease|Release|[^/]+\/(?:binary-|source\/|i18n\/|dep11\/|cnf\/|Contents-))/;

function sourceNamedIn(message: string): SourceAddress | undefined {
  const file = NAMED_FILE.exec(message)?.[1];
  if (file === undefined) {
    const [, url, suite = ""] = NAMED_SOURCE.exec(message) ?? [];
    return url === undefined ? undefined : { url, suite };
  }
  const [, url, suite = ""] = FILE_IN_SUITE.exec(file) ?? [];
  return url === undefined ? { url: file.replace(/(\/\.)?\/(by-hash\/.*|[^/]*)$/, ""), suite: "" } : { url, suite };
}

const withoutLogins = (text: string): string => text.replace(/\/\/[^/\s]*@/g, "//");

/** Reads the standard error of `apt-get update`. A source is dead if an error names it, and its warnings say why. */
export function parseDeadSources(stderr: string): DeadSource[] {
  const messages = withoutLogins(stderr)
    .split(/^(?=[EWN]: )/m)
    .flatMap((text) => {
      const source = sourceNamedIn(text);
      return source && !text.startsWith("N: ") ? { source, text } : [];
    });
  return [...groupBy(messages, ({ source }) => locationOf(source)).values()].flatMap((group) => {
    const error = group.find(({ text }) => text.startsWith("E: "));
    const texts = new Set(group.map(({ text }) => text.slice("E: ".length).replace(/\s+/g, " ").trim()));
    return error ? { ...error.source, message: lastLines([...texts].join("\n"), 3) } : [];
  });
}

/** Fails only if apt could not try the sources at all, as when another program has its lock. */
export async function aptUpdate(
  options: readonly string[],
  proxy: Environment,
): Promise<Readonly<{ dead: DeadSource[]; stderr: string }>> {
  const { code, stdout, stderr } = await tryRun(["apt-get", ...APT_OPTIONS, ...options, "--error-on=any", "update"], {
    env: proxy,
    timeoutMs: REFRESH_TIMEOUT_MS,
  });
  const dead = code === 0 ? [] : parseDeadSources(stderr);
  if (code !== 0 && dead.length === 0) throw await managerError("apt-get", { stdout, stderr });
  return { dead, stderr };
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
  async refresh(proxy: Environment): Promise<void> {
    this.#refreshedAtMs = Number.NEGATIVE_INFINITY;
    const { dead } = await aptUpdate([], proxy);
    const areAllDead =
      dead.length > 0 && (await readEntries()).every((entry) => dead.some((source) => isSameSource(source, entry)));
    this.#lastRefresh = { atMs: Date.now(), dead, areAllDead };
    this.#refreshedAtMs = performance.now();
  }

  /** Comes before each install. Lists that were fetched a moment ago are used as they are. */
  async ensureFresh(proxy: Environment): Promise<void> {
    if (performance.now() - this.#refreshedAtMs > LISTS_STAY_FRESH_MS) await this.refresh(proxy);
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
