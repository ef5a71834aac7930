// The names by which the entries of a profile refer to each other. They are the words of a plan, such as
// `service nginx`.
import { type File, type HostProfileSpec, Presence } from "../../api/index.js";
import { entryOf } from "../../api/labels.js";

/** The areas whose entries can be put in order, by the noun for one entry. */
export const ORDERED_AREAS = {
  debconf: "debconf",
  package: "packages",
  group: "groups",
  user: "users",
  mount: "mounts",
  directory: "directories",
  download: "downloads",
  file: "files",
  link: "links",
  command: "commands",
  timer: "timers",
  service: "services",
} as const;

export type EntryNoun = keyof typeof ORDERED_AREAS;
export const ENTRY_NOUNS = Object.keys(ORDERED_AREAS) as EntryNoun[];

export type OrderedEntry = HostProfileSpec[(typeof ORDERED_AREAS)[EntryNoun]][string];

/** An entry with the name by which others refer to it. */
export type NamedEntry = Readonly<{ id: string; noun: EntryNoun; key: string; entry: OrderedEntry }>;

export function entryId(noun: string, key: string): string {
  return `${noun} ${key}`;
}

/** Returns undefined unless the text starts with the noun of an area. */
export function parseEntryId(id: string): Readonly<{ noun: EntryNoun; key: string }> | undefined {
  const [, word, key = ""] = /^(\S+) +(.+)$/s.exec(id) ?? [];
  const noun = ENTRY_NOUNS.find((each) => each === word);
  return noun && { noun, key };
}

export function orderedEntriesOf(spec: HostProfileSpec): NamedEntry[] {
  return ENTRY_NOUNS.flatMap((noun) => {
    const entries: Record<string, OrderedEntry> = spec[ORDERED_AREAS[noun]];
    return Object.entries(entries).map(([key, entry]) => ({ id: entryId(noun, key), noun, key, entry }));
  });
}

export function findEntry(spec: HostProfileSpec, id: string): OrderedEntry | undefined {
  const parsed = parseEntryId(id);
  return parsed && entryOf<OrderedEntry>(spec[ORDERED_AREAS[parsed.noun]], parsed.key);
}

export function isAbsent(entry: OrderedEntry, noun: EntryNoun): boolean {
  // The states of a service have other meanings under the same numbers.
  return noun !== "service" && "state" in entry && entry.state === Presence.ABSENT;
}

/** Whether a file's declaration gives all of its content. */
export function isWholeFile({ content, template, base64, secret }: File): boolean {
  return [content, template, base64, secret].some((given) => given !== undefined);
}

/** Whether a file's declaration has blocks or lines, which go into text that somebody else has written. */
export function isEditedFile({ blocks, lines }: File): boolean {
  return Object.keys(blocks).length + Object.keys(lines).length > 0;
}

/** Whether a file's declaration has only a mode, an owner or a group. */
export function hasOnlyAttributes(file: File): boolean {
  return file.state === Presence.PRESENT && !isWholeFile(file) && !isEditedFile(file);
}

/** Whether a path is somewhere below a directory. */
export function isInside(path: string, directory: string): boolean {
  return path.startsWith(`${directory}/`);
}
