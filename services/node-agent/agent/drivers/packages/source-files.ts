// Works out which files give a host its declared repositories, beside the sources that it lists itself.
import type { Repository } from "../../../../../libs/api/index.js";
import { groupBy } from "../../../../../libs/base/order.js";
import type { OwnFile } from "../host/own-files.js";
import type { PackageManager } from "../host/package-manager.js";
import { isFlat, isSameSource, locationOf, type SourceEntry } from "../host/package-sources.js";

/** `keyPath` is empty for one that was tried only through the host's own entry. `copy` is the text to put there. */
export type SourceInUse = Readonly<{ name: string; repository: Repository; keyPath: string; copy?: string }>;

/** apt reads these only in the one-line format, so no file of oakum's could agree with an entry that has one. */
const ONE_LINE_SETTINGS = /^(Allow-|InRelease-Path)/;

export function entriesFor(repository: Repository, hostEntries: readonly SourceEntry[]): SourceEntry[] {
  return hostEntries.filter((entry) => isSameSource(entry, repository));
}

/** apt lets a later entry add a setting that the earlier ones lack. */
export function settingsOf(entries: readonly SourceEntry[]): SourceEntry["settings"] {
  return Object.assign({}, ...entries.map(({ settings }) => settings));
}

/** The part of a repository that the host's entries for it do not bring. Undefined if they bring all of it. */
function remainderOf(repository: Repository, entries: readonly SourceEntry[]): Repository | undefined {
  const useful = entries.filter(({ hasPackages }) => hasPackages);
  if (isFlat(repository.suite) || repository.components.length === 0) return useful.length > 0 ? undefined : repository;
  const components = repository.components.filter((name) => !useful.some((entry) => entry.components.includes(name)));
  return components.length > 0 ? { ...repository, components } : undefined;
}

/** Why the rest of a repository cannot be added beside the host's entries for it. */
export function clashOf(repository: Repository, entries: readonly SourceEntry[]): string | undefined {
  if (remainderOf(repository, entries) === undefined) return undefined;
  for (const { path, settings } of entries) {
    const setting = Object.keys(settings).find((name) => ONE_LINE_SETTINGS.test(name));
    if (setting === undefined) continue;
    return `${path} lists a part of it with ${setting.toLowerCase()}, which a second entry would clash with; add the rest there`;
  }
  return undefined;
}

/**
 * apt refuses all work if two entries of one source differ in their keys or settings. So repositories with one
 * address share a file, and where the host has an entry, oakum adds only what that lacks, with the same settings.
 */
export function sourceFiles(
  manager: Pick<PackageManager, "sourceFile">,
  sources: readonly SourceInUse[],
  hostEntries: readonly SourceEntry[],
): OwnFile[] {
  const files: OwnFile[] = [];
  for (const group of groupBy(sources, ({ repository }) => locationOf(repository)).values()) {
    const first = group.find(({ keyPath }) => keyPath !== "") ?? group[0];
    if (first === undefined) continue;
    const components = [...new Set(group.flatMap(({ repository }) => repository.components))];
    const repository = { ...first.repository, components };
    const entries = entriesFor(repository, hostEntries);
    if (entries.length > 0) {
      const remainder = clashOf(repository, entries) ? undefined : remainderOf(repository, entries);
      if (remainder) files.push(manager.sourceFile(first.name, remainder, "", settingsOf(entries)));
    } else if (first.keyPath !== "") {
      if (first.copy) files.push({ path: first.keyPath, content: first.copy });
      files.push(manager.sourceFile(first.name, repository, first.keyPath));
    }
  }
  return files;
}
