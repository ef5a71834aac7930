// Finds the Debian archives from which `local` hosts and the hub's mirror get their packages.
import { findProgram, run } from "../base/programs.js";
import { fetchPrivateLists } from "./package-lists.js";
import { CODENAMES, chosenCodename } from "./releases.js";

export type DebianSource = Readonly<{ url: string; codename: string }>;

/** A release's own archive, and then those of its updates and security fixes. */
export type ReleaseSources = readonly [DebianSource, ...DebianSource[]];

const DEFAULT_CODENAME = "bookworm";

/** The hub serves each source under this path and its codename. */
export const MIRROR_PATH = "/mirror/debian/";

/** Picks Debian's own archives out of `apt-get indextargets`: a release, then its updates and security fixes. */
export function parseSources(indexTargets: string): DebianSource[] {
  const found = new Map<string, DebianSource>();
  for (const line of indexTargets.split("\n")) {
    const [origin, component, url, codename] = line.split("|");
    if (origin !== "Debian" || component !== "main" || !url || !codename || url.startsWith("cdrom:")) continue;
    if (!found.has(codename)) found.set(codename, { url: url.replace(/\/*$/, "/"), codename });
  }
  const release = [...found.keys()].find((codename) => !codename.includes("-"));
  if (release === undefined) return [];
  return [release, `${release}-updates`, `${release}-security`].flatMap((name) => found.get(name) ?? []);
}

/** Finds the Debian archives that this machine is set up to use, or the one that OAKUM_DEBIAN_MIRROR names. */
async function machineSources(signal?: AbortSignal): Promise<ReleaseSources> {
  const mirror = process.env.OAKUM_DEBIAN_MIRROR;
  if (mirror) return [{ url: mirror.replace(/\/*$/, "/"), codename: DEFAULT_CODENAME }];

  if (findProgram("apt-get")) {
    const format = "$(ORIGIN)|$(COMPONENT)|$(REPO_URI)|$(CODENAME)";
    const read = async (options: string[]): Promise<DebianSource[]> =>
      parseSources(await run(["apt-get", ...options, "indextargets", "--format", format, "Created-By: Packages"]));
    const known = await read([]);
    // A source's origin shows only once its lists have been fetched.
    const [first, ...rest] = known.length > 0 ? known : await read(await fetchPrivateLists(signal));
    if (first) return [first, ...rest];
  }
  throw new Error("this machine has no Debian package source that answers; set OAKUM_DEBIAN_MIRROR to a mirror's URL");
}

/** An archive of Debian holds every current release, so another release is found at the same URLs. */
export function sourcesOfRelease([release, ...rest]: ReleaseSources, codename: string): ReleaseSources {
  const rename = (source: DebianSource): DebianSource => ({
    url: source.url,
    codename: source.codename.replace(release.codename, codename),
  });
  return [rename(release), ...rest.map(rename)];
}

/**
 * Finds the archives of a release. The default is the release that OAKUM_DEBIAN_RELEASE names, or else this machine's.
 */
export async function debianSources(
  signal?: AbortSignal,
  codename: string | undefined = chosenCodename(),
): Promise<ReleaseSources> {
  const sources = await machineSources(signal);
  return codename === undefined ? sources : sourcesOfRelease(sources, codename);
}

/** Finds the archives of every release that a `local` host may run. */
export async function mirroredSources(): Promise<DebianSource[]> {
  const sources = await machineSources();
  const codenames = new Set([sources[0].codename, ...CODENAMES.values()]);
  return [...codenames].flatMap((codename) => sourcesOfRelease(sources, codename));
}
