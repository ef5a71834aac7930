// Works out which files give a host its declared repositories, beside the sources that it lists itself.
import type { Repository } from "../../../../../libs/api/index.js";
import { groupBy } from "../../../../../libs/base/order.js";
import type { OwnFile } from "../host/own-files.js";
import type { PackageManager } from "../host/package-manager.js";
import { isFlat, isSameSource, locationOf, type SourceEntry } from "../host/package-sources.js";

export type SourceInUse = Readonly<{
  name: string;
  repository: Repository;
  /**
   * Where the package manager reads the key. It is empty for a source that was tried only through the host's own entry.
   */
  keyPath: string;
  /** The text to write to `keyPath`, if that is oakum's own copy of the key. */
  copy?: string;
}>;

/**
 * apt reads these settings only in the one-line format, so no file of oakum's could agree with an entry that has one.
 */
const ONE_LINE_SETTINGS = /^(Allow-|InRelease-Path)/;

export function entriesFor(repository: Repository, hostEntries: readonly SourceEntry[]): SourceEntry[] {
  return hostEntries.filter((entry) => isSameSource(entry, repository));
}

/** Merges the settings of a source's entries. apt lets a later entry add a setting that the earlier ones lack. */
export function settingsOf(entries: readonly SourceEntry[]): SourceEntry["settings"] {
  return Object.assign({}, ...entries.map(({ settings }) => settings));
}

/**
 * Returns the part of a repository that the host's entries for it do not cover, or undefined if they cover all of it.
 */
function remainderOf(repository: Repository, entries: readonly SourceEntry[]): Repository | undefined {
  const useful = entries.filter(({ hasPackages }) => hasPackages);
  if (isFlat(repository.suite) || repository.components.length === 0) return useful.length > 0 ? undefined : repository;
  const components = repository.components.filter((name) => !useful.some((entry) => entry.components.includes(name)));
  return components.length > 0 ? { ...repository, components } : undefined;
}

/**
 * Explains why the rest of a repository cannot be added beside the host's entries for it. Returns undefined if it can.
 */
export function clashOf(repository: Repository, entries: readonly SourceEntry[]): string | undefined {
  if (remainderOf(repository, entries) === undefined) return undefined;
  for (const { path, settings } of entries) {
    const setting = Object.keys(settings).find((name) => ONE_LINE_SETTINGS.test(name));
    if (setting === undefined) continue;
    return `${path} lists a part of it with ${setting.toLowerCase()}, which a second entry would clash with; add the rest there`;
  }
  return undefined;
}

/** Builds the files for repositories that all have the same address. */
function filesForAddress(
  manager: Pick<PackageManager, "sourceFile">,
  group: readonly SourceInUse[],
  hostEntries: readonly SourceEntry[],
): OwnFile[] {
  const first = group.find(({ keyPath }) => keyPath !== "") ?? group[0];
  if (first === undefined) return [];
  const components = [...new Set(group.flatMap(({ repository }) => repository.components))];
  const repository = { ...first.repository, components };

  const entries = entriesFor(repository, hostEntries);
  if (entries.length > 0) {
    const remainder = clashOf(repository, entries) ? undefined : remainderOf(repository, entries);
    return remainder ? [manager.sourceFile(first.name, remainder, "", settingsOf(entries))] : [];
  }

  if (first.keyPath === "") return [];
  const source = manager.sourceFile(first.name, repository, first.keyPath);
  return first.copy ? [{ path: first.keyPath, content: first.copy }, source] : [source];
}

/**
 * Builds the files for these sources. apt refuses all work if two entries of one source differ in their keys or
 * settings. Repositories with the same address therefore share a file, and where the host has an entry of its own,
 * oakum adds only what that entry lacks, with the same settings.
 */
export function sourceFiles(
  manager: Pick<PackageManager, "sourceFile">,
  sources: readonly SourceInUse[],
  hostEntries: readonly SourceEntry[],
): OwnFile[] {
  const byAddress = groupBy(sources, ({ repository }) => locationOf(repository));
  return [...byAddress.values()].flatMap((group) => filesForAddress(manager, group, hostEntries));
}
