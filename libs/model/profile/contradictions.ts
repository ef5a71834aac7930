// Finds entries of one state that cannot all hold, and that the agent would otherwise make and undo in turn.
import { dirname } from "node:path/posix";
import { type HostProfileSpec, Presence } from "../../api/index.js";
import { entryOf } from "../../api/labels.js";
import { groupBy } from "../../base/order.js";
import { entryId, isAbsent, type NamedEntry, orderedEntriesOf } from "./entries.js";
import { orderOf } from "./order.js";

/** `id` is the entry at which the problem is reported, and `field` is the field of that entry, if one is at fault. */
export type Contradiction = Readonly<{ id: string; field?: string; message: string }>;

function isDirectoryLike({ noun, entry }: NamedEntry): boolean {
  return noun === "directory" || noun === "mount" || ("unpack" in entry && entry.unpack);
}

function clashesAtOnePath(entries: readonly NamedEntry[]): Contradiction[] {
  return [...groupBy(entries, ({ key }) => key).values()].flatMap(([first, ...others]) => {
    const rival = first && others.find((other) => !isDirectoryLike(first) || !isDirectoryLike(other));
    return rival ? { id: rival.id, message: `${first.id} is declared too, and a path is only one thing` } : [];
  });
}

function findAbsentDirectory(path: string, state: HostProfileSpec): string | undefined {
  if (path === "/" || path === ".") return undefined;
  return entryOf(state.directories, path)?.state === Presence.ABSENT ? path : findAbsentDirectory(dirname(path), state);
}

function insideAbsentDirectories(entries: readonly NamedEntry[], state: HostProfileSpec): Contradiction[] {
  return entries.flatMap((named) => {
    const absent = findAbsentDirectory(isDirectoryLike(named) ? named.key : dirname(named.key), state);
    return absent ? { id: named.id, message: `it needs the directory ${absent}, which is declared absent` } : [];
  });
}

/** An absent file would also remove a link or a download at its path. */
function underAbsentFiles(entries: readonly NamedEntry[], state: HostProfileSpec): Contradiction[] {
  const removed = entries.filter(({ key }) => entryOf(state.files, key)?.state === Presence.ABSENT);
  return removed.map(({ id, key }) => ({ id, message: `file ${key} is declared absent, which would remove it` }));
}

function membersOfAbsentGroups({ users, groups }: HostProfileSpec): Contradiction[] {
  return Object.entries(users).flatMap(([name, user]) => {
    const needed = user.state === Presence.ABSENT ? [] : [name, ...user.groups];
    const absent = needed.find((group) => entryOf(groups, group)?.state === Presence.ABSENT);
    return absent
      ? { id: entryId("user", name), message: `it needs the group ${absent}, which is declared absent` }
      : [];
  });
}

function cyclesIn(state: HostProfileSpec): Contradiction[] {
  return orderOf(state).cycles.map((cycle) => ({
    id: cycle[0] ?? "",
    field: "after",
    message: `the order has a cycle: ${cycle.join(" → ")}; remove one of these dependencies`,
  }));
}

export function findContradictions(state: HostProfileSpec): Contradiction[] {
  const entries = orderedEntriesOf(state);
  const atPaths = entries.filter(({ key, entry, noun }) => key.startsWith("/") && !isAbsent(entry, noun));
  const hasNamedOrder = entries.some(({ noun, entry }) => noun === "command" || entry.after.length > 0);
  return [
    ...clashesAtOnePath(atPaths),
    ...insideAbsentDirectories(atPaths, state),
    ...underAbsentFiles(atPaths, state),
    ...membersOfAbsentGroups(state),
    ...(hasNamedOrder ? cyclesIn(state) : []),
  ];
}
