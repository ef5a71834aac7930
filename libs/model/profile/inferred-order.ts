// The order that follows from what entries are, such as that a file needs its owner.
import { basename, dirname } from "node:path/posix";
import type { HostCommand, HostProfileSpec } from "../../api/index.js";
import { type EntryNoun, entryId, isAbsent, isInside, type NamedEntry } from "./entries.js";

/** `needed` has to exist before `id` is changed. */
export type InferredEdge = Readonly<{ id: string; needed: string }>;

export type InferredOrder = Readonly<{
  /** These edges cannot be otherwise, so an `after` that contradicts one is a cycle. */
  certain: InferredEdge[];
  /** These edges are guessed from names, and give way to `after`. */
  likely: InferredEdge[];
  /** In these edges, `needed` has to be gone before `id` is removed. */
  removals: InferredEdge[];
}>;

const PATH_NOUNS: readonly EntryNoun[] = ["mount", "directory", "download", "file", "link"];
/** What can be at a path that has other paths below it. */
const PARENT_NOUNS: readonly EntryNoun[] = ["mount", "directory", "download", "link"];

function ancestorsOf(path: string): string[] {
  const parent = dirname(path);
  return parent === "/" || parent === "." ? [] : [parent, ...ancestorsOf(parent)];
}

function parentsOf(path: string): string[] {
  return ancestorsOf(path).flatMap((ancestor) => PARENT_NOUNS.map((noun) => entryId(noun, ancestor)));
}

/** Returns the entries that could provide a path: whatever is at it, or above it. */
function providersOf(path: string): string[] {
  return path.startsWith("/") ? [...PATH_NOUNS.map((noun) => entryId(noun, path)), ...parentsOf(path)] : [];
}

function accountsOf({ entry }: NamedEntry): string[] {
  if ("user" in entry) return [entryId("user", entry.user)];
  if (!("owner" in entry)) return [];
  // Each new user gets a group of the same name.
  return [entryId("user", entry.owner), entryId("group", entry.group), entryId("user", entry.group)];
}

function certainNeedsOf(named: NamedEntry): string[] {
  const { noun, key, entry } = named;
  if (noun === "user" && "groups" in entry) return [key, ...entry.groups].map((group) => entryId("group", group));
  if (!PATH_NOUNS.includes(noun)) return accountsOf(named);
  // A directory's mode is meant for what is mounted there, and an archive is unpacked into that directory.
  const atSamePath = PATH_NOUNS.slice(0, PATH_NOUNS.indexOf(noun)).map((earlier) => entryId(earlier, key));
  return [...accountsOf(named), ...atSamePath, ...parentsOf(key)];
}

/** Returns the packages that seem to be the software of these names, as `nginx-light` is that of `nginx`. */
function packagesNamedLike(names: readonly string[], { packages }: HostProfileSpec): string[] {
  const stemOf = (name: string): string => name.replace(/[-@.:].*/, "");
  const stems = names.map(stemOf);
  const alike = Object.keys(packages).filter((name) => stems.includes(stemOf(name)));
  return alike.map((name) => entryId("package", name));
}

function likelyNeedsOfPath({ key, entry }: NamedEntry, state: HostProfileSpec): string[] {
  const [, software] = /^\/(?:etc|var\/lib|var\/log|usr\/share)\/(?:default\/)?([^/]+)/.exec(key) ?? [];
  const units = "reload" in entry ? [...entry.restart, ...entry.reload] : [];
  const packages = packagesNamedLike(software ? [software, ...units] : units, state);
  if ("target" in entry) return [...packages, ...providersOf(entry.target)];
  return "options" in entry ? [...packages, ...providersOf(entry.source)] : packages;
}

/** Nothing is known of what a program needs, so it waits for all packages, and for each path that it names. */
function likelyNeedsOfProgram(entry: Partial<HostCommand>, { packages }: HostProfileSpec): string[] {
  const { run = [], unless = [], directory = "", creates = "" } = entry;
  const allPackages = Object.keys(packages).map((name) => entryId("package", name));
  return [...allPackages, ...[...run, ...unless, directory].flatMap(providersOf), ...parentsOf(creates)];
}

function likelyNeedsOfService(unit: string, all: readonly NamedEntry[], state: HostProfileSpec): string[] {
  const own = all.filter(({ key, entry }) => {
    if (!("reload" in entry)) return false;
    const isUnitFile = key.includes("/systemd/system/") && [unit, `${unit}.service`].includes(basename(key));
    return isUnitFile || entry.restart.includes(unit) || entry.reload.includes(unit);
  });
  return [...own.map(({ id }) => id), ...packagesNamedLike([unit], state)];
}

function likelyNeedsOf(named: NamedEntry, all: readonly NamedEntry[], state: HostProfileSpec): string[] {
  const { noun, key, entry } = named;
  if (PATH_NOUNS.includes(noun)) return likelyNeedsOfPath(named, state);
  if ("run" in entry) return likelyNeedsOfProgram(entry, state);
  if ("home" in entry && entry.home) return [entry.home, ...ancestorsOf(entry.home)].map((at) => entryId("mount", at));
  if (noun === "service") return likelyNeedsOfService(key, all, state);
  if (noun !== "package") return [];
  const questions = Object.keys(state.debconf).filter((question) => state.debconf[question]?.package === key);
  return questions.map((question) => entryId("debconf", question));
}

function removedBefore({ noun, key }: NamedEntry, absent: readonly NamedEntry[]): string[] {
  const earlier = absent.filter((other) =>
    noun === "group" ? other.noun === "user" : ["directory", "mount"].includes(noun) && isInside(other.key, key),
  );
  return earlier.map(({ id }) => id);
}

export function inferOrder(all: readonly NamedEntry[], state: HostProfileSpec): InferredOrder {
  const absent = all.filter(({ entry, noun }) => isAbsent(entry, noun));
  const present = all.filter(({ entry, noun }) => !isAbsent(entry, noun));
  const presentIds = new Set(present.map(({ id }) => id));

  function edgesBy(needsOf: (named: NamedEntry) => string[]): InferredEdge[] {
    return present.flatMap((named) => {
      const declared = [...new Set(needsOf(named))].filter((id) => presentIds.has(id) && id !== named.id);
      return declared.map((needed) => ({ id: named.id, needed }));
    });
  }
  return {
    certain: edgesBy(certainNeedsOf),
    likely: edgesBy((named) => likelyNeedsOf(named, present, state)),
    removals: absent.flatMap((named) => removedBefore(named, absent).map((needed) => ({ id: named.id, needed }))),
  };
}
