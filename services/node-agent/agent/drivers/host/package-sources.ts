// What apt and dnf say about a host's package sources, and how two mentions of one source are recognised.

import { posix } from "node:path";
import type { Repository } from "../../../../../libs/api/index.js";

/** Where a source is. With dnf, the suite is empty. */
export type SourceAddress = Readonly<{ url: string; suite: string }>;

/** One enabled source in one of the host's files. */
export type SourceEntry = SourceAddress &
  Readonly<{
    path: string;
    components: readonly string[];
    /** This is false for an entry that brings only source code, or only another architecture's packages. */
    hasPackages: boolean;
    /** The fields on which apt needs all entries of a source to agree, such as `Signed-By`. */
    settings: Readonly<Record<string, string>>;
  }>;

/** A declared repository that has been fetched and verified on this host. */
export type WorkingSource = Readonly<{
  repository: Repository;
  /** The key with which it was verified, armoured. Unset if it was tried through the host's own entry for it. */
  key?: string | undefined;
}>;

/** A source whose lists could not be fetched. `message` is the package manager's own. */
export type DeadSource = SourceAddress & Readonly<{ message: string }>;

/** How a fetch of the package lists went. */
export type RefreshOutcome = Readonly<{ atMs: number; dead: readonly DeadSource[]; areAllDead: boolean }>;

/** Returns how long an install may rely on these lists. That is short if a source was dead, as it may be back soon. */
export function freshForMs(outcome: RefreshOutcome | undefined): number {
  return outcome?.dead.length ? 5_000 : 60_000;
}

/** A flat repository has its index at its URL, with no `dists` folder. */
export function isFlat(suite: string): boolean {
  return suite === "" || suite.endsWith("/");
}

/**
 * Returns the folder of a source's index, which is the same however the source is spelt.
 * As in apt's names for its lists, the scheme and the login do not count.
 */
export function locationOf({ url, suite }: SourceAddress): string {
  const base = url.replace(/^[\w+.-]+:(\/\/([^/]*@)?)?/, "");
  const folder = isFlat(suite) ? `${base}/${suite}/` : `${base}/dists/${suite}/`;
  const unescaped = folder.replace(/%([0-9a-f]{2})/gi, (_, hex: string) =>
    String.fromCharCode(Number.parseInt(hex, 16)),
  );
  return posix.normalize(unescaped);
}

export function isSameSource(one: SourceAddress, other: SourceAddress): boolean {
  return locationOf(one) === locationOf(other);
}

export function describeSource({ url, suite }: SourceAddress): string {
  return /^\.?\/?$/.test(suite) ? url : `${url} ${suite}`;
}
