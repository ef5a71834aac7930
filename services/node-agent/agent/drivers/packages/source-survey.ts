// Compares the declared repositories with those that have worked on this host. It only reads.
import type { Repository } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { digestOf } from "../../../../../libs/base/digest.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import type { Step } from "../driver.js";
import type { FileStore } from "../host/file-store.js";
import { ownFileSteps, ownPaths } from "../host/own-files.js";
import { isSameSource, type SourceEntry, type WorkingSource } from "../host/package-sources.js";
import type { PackageSystem } from "./package-run.js";
import { observeKey, withKeyInPlace } from "./repository-keys.js";
import { clashOf, entriesFor, type SourceInUse, settingsOf, sourceFiles } from "./source-files.js";

export type SourceSystem = PackageSystem & Readonly<{ files: FileStore }>;

/** The state of one declared repository on this host. */
export type RepositoryStatus = Readonly<{
  name: string;
  repository: Repository;
  /** The host's own entries for it. */
  entries: readonly SourceEntry[];
  /** The source that the host is to use: the declaration if that has worked, and otherwise the last one that did. */
  working: WorkingSource | undefined;
  /** The declaration, if it has yet to be tried. It has no key if that is to be fetched, or if the host's is used. */
  untried?: WorkingSource | undefined;
  blocked?: string | undefined;
  warning?: string | undefined;
}>;

/** The state of each declared repository, the steps that put their files in place, and the paths to watch. */
export type SourceSurvey = Readonly<{ statuses: RepositoryStatus[]; fileSteps: Step[]; watched: string[] }>;

function unsignedWarning(entries: readonly SourceEntry[]): string | undefined {
  if (!/^(yes|true)$/i.test(settingsOf(entries).Trusted ?? "")) return undefined;
  return `${entries[0]?.path} lists it as trusted, so its signature is not checked; remove that entry`;
}

async function observeRepository(
  system: SourceSystem,
  name: string,
  repository: Repository,
  hostEntries: readonly SourceEntry[],
): Promise<RepositoryStatus> {
  const { workingSources = {} } = system.notes.values;
  const earlier = entryOf(workingSources, name);
  const entries = entriesFor(repository, hostEntries);
  const base = { name, repository, entries, working: earlier };
  // A source that has worked under another name counts too, so that a repository can be renamed while it is down.
  const identical = Object.values(workingSources).filter(
    (other) => digestOf(other.repository) === digestOf(repository),
  );
  const proven = identical.find((other) => other === earlier) ?? identical[0];

  if (entries.length > 0) {
    const blocked = clashOf(repository, entries);
    if (blocked) return { ...base, blocked };
    const warning = unsignedWarning(entries);
    return proven ? { ...base, working: proven, warning } : { ...base, untried: { repository }, warning };
  }

  const { key, blocked, warning } = await observeKey(system, name, repository, proven?.key);
  if (blocked) return { ...base, blocked };
  // A simulated host has nothing to try a source against.
  if (system.packages.remote === undefined) return { ...base, working: { repository, key: key ?? "" }, warning };
  const hasWorked = key !== undefined && identical.some((other) => other.key === key);
  return hasWorked
    ? { ...base, working: { repository, key }, warning }
    : { ...base, untried: { repository, key }, warning };
}

/** Whether the host already has all that an untried declaration needs, so that trying it changes nothing. */
export async function isInPlace(system: SourceSystem, status: RepositoryStatus): Promise<boolean> {
  const { name, entries, working, untried } = status;
  if (working || untried === undefined || (entries.length === 0 && untried.key === undefined)) return false;
  const source = await withKeyInPlace(system, name, untried);
  if (source === undefined) return false;
  const steps = await ownFileSteps(system, "repository", sourceFiles(system.packages, [source], entries));
  return steps.every(({ action }) => action !== "write");
}

/**
 * Whether a file belongs to a repository that is in place but has no note of a trial, as release 0.1 left them. The
 * source may only be down, so its files are kept until it has been tried, unless they would clash with another entry.
 */
function isAwaitingTrial(
  { packages }: SourceSystem,
  path: string,
  statuses: readonly RepositoryStatus[],
  ownEntries: readonly SourceEntry[],
  others: readonly Pick<SourceEntry, "url" | "suite">[],
): boolean {
  return statuses.some(({ name, repository, working, untried }) => {
    if (working || !untried) return false;
    const sourcePath = packages.sourceFile(name, repository, "").path;
    const listed = ownEntries.filter((entry) => entry.path === sourcePath);
    if (listed.some((entry) => others.some((other) => isSameSource(entry, other)))) return false;
    return path === sourcePath || path.startsWith(`${packages.keyFolder}/oakum-${name}`);
  });
}

export async function surveySources(
  system: SourceSystem,
  repositories: Readonly<Record<string, Repository>>,
): Promise<SourceSurvey> {
  const { packages: manager, notes } = system;
  const declared = sortedEntries(repositories);
  const own = [
    ...ownPaths(notes, "repository"),
    ...declared.map(([name, repository]) => manager.sourceFile(name, repository, "").path),
  ];
  const entries = declared.length > 0 ? ((await manager.remote?.entries?.()) ?? []) : [];
  const ownEntries = entries.filter(({ path }) => own.includes(path));
  const hostEntries = entries.filter(({ path }) => !own.includes(path));

  const statuses: RepositoryStatus[] = [];
  const inUse: SourceInUse[] = [];
  for (const [name, repository] of declared) {
    const status = await observeRepository(system, name, repository, hostEntries);
    statuses.push(status);
    const source = status.working && (await withKeyInPlace(system, name, status.working));
    if (source) inUse.push(source);
  }

  const wanted = sourceFiles(manager, inUse, hostEntries);
  const steps = await ownFileSteps(system, "repository", wanted);
  const others = [...hostEntries, ...inUse.map(({ repository }) => repository)];
  const removals = steps.filter(
    ({ action, target }) => action === "remove" && !isAwaitingTrial(system, target, statuses, ownEntries, others),
  );
  const keyFiles = declared.flatMap(([, { keyFile }]) => keyFile || []);
  const sourcePaths = declared.length > 0 ? (manager.remote?.sourcePaths ?? []) : [];
  return {
    statuses,
    // Removals come first, so that a source is never listed twice.
    fileSteps: [...removals, ...steps.filter(({ action }) => action !== "remove")],
    watched: [...keyFiles, ...sourcePaths, ...wanted.map(({ path }) => path)],
  };
}
