// Reads apt's lists of sources, in both of the formats of sources.list(5).
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { namesIn } from "../../../../../../libs/base/files.js";
import type { SourceEntry } from "../../host/package-sources.js";

export const MAIN_LIST = "/etc/apt/sources.list";
export const SOURCES_FOLDER = "/etc/apt/sources.list.d";
export const NATIVE_ARCHITECTURE = process.arch === "x64" ? "amd64" : process.arch;

/** apt ignores files with any other name, such as backups. */
const SOURCE_FILE = /^[\w:-][\w.:-]*\.(list|sources)$/;
const FALSE_VALUE = /^(no|false|without|off|disable|0)$/i;

/** apt refuses all work if two entries of one source differ in any of these. */
const SHARED_SETTINGS = [
  "Signed-By",
  "Trusted",
  "Check-Valid-Until",
  "Valid-Until-Min",
  "Valid-Until-Max",
  "Check-Date",
  "Date-Max-Future",
  "Snapshot",
  "InRelease-Path",
  "Allow-Insecure",
  "Allow-Weak",
  "Allow-Downgrade-To-Insecure",
];

/** The fields of one entry, by their names in the deb822 format, in lower case. */
type EntryFields = ReadonlyMap<string, string>;

/** The options of the one-line format that have another name in the deb822 format. */
const DEB822_NAMES = new Map([
  ["arch", "architectures"],
  ["arch+", "architectures-add"],
  ["arch-", "architectures-remove"],
]);

function entriesOf(path: string, fields: EntryFields): SourceEntry[] {
  if (FALSE_VALUE.test(fields.get("enabled")?.trim() ?? "")) return [];
  const words = (name: string): string[] =>
    (fields.get(name) ?? "").replaceAll("$(ARCH)", NATIVE_ARCHITECTURE).match(/cdrom:\[.*\]\S*|\S+/g) ?? [];
  const namesNative = (name: string): boolean => (fields.get(name) ?? "").split(/[\s,]+/).includes(NATIVE_ARCHITECTURE);
  const isNative = !fields.has("architectures") || namesNative("architectures") || namesNative("architectures-add");
  const hasPackages = words("types").includes("deb") && isNative && !namesNative("architectures-remove");

  const settings: Record<string, string> = {};
  for (const name of SHARED_SETTINGS) {
    const value = fields.get(name.toLowerCase());
    if (value) settings[name] = value;
  }
  const components = words("components");
  return words("uris").flatMap((url) =>
    words("suites").map((suite) => ({ path, url, suite, components, hasPackages, settings })),
  );
}

function fieldsOfLine(line: string): EntryFields {
  const uncommented = line.replace(/#.*/, "").replaceAll('"', "");
  const [, type = "", options = "", url = "", suite = "", components = ""] =
    /^\s*(deb|deb-src)\s+(?:\[([^\]]*)\]\s*)?(cdrom:\[.*\]\S*|\S+)\s+(\S+)(.*)/.exec(uncommented) ?? [];
  const fields = new Map(Object.entries({ types: type, uris: url, suites: suite, components }));
  for (const [, name = "", value = ""] of options.matchAll(/([^\s=]+)=(\S+)/g)) {
    fields.set(DEB822_NAMES.get(name) ?? name, value);
  }
  return fields;
}

/** A value keeps its continuation lines as they are, because an inline key has to be copied exactly. */
function fieldsOfStanza(stanza: string): EntryFields {
  const found = [...stanza.matchAll(/^([^\s:]+)[ \t]*:[ \t]*(.*(?:\n[ \t].*)*)/gm)];
  return new Map(found.map(([, name = "", value = ""]) => [name.toLowerCase(), value.trimEnd()]));
}

/** Parses the enabled entries of one file. */
export function parseEntries(path: string, text: string): SourceEntry[] {
  const lines = text.split(/\r?\n/).filter((line) => !line.startsWith("#"));
  const all = path.endsWith(".sources") ? lines.join("\n").split(/\n\n+/).map(fieldsOfStanza) : lines.map(fieldsOfLine);
  return all.flatMap((fields) => entriesOf(path, fields));
}

/** Formats an entry as a stanza of the deb822 format. */
export function formatEntry({ url, suite, components, settings }: Omit<SourceEntry, "path" | "hasPackages">): string {
  const fields = { Types: "deb", URIs: url, Suites: suite || "./", Components: components.join(" "), ...settings };
  const lines = Object.entries(fields).flatMap(([field, value]) => (value ? `${field}: ${value}\n` : []));
  return lines.join("");
}

/** Reads the host's enabled entries, in the order in which apt reads them. */
export async function readEntries(): Promise<SourceEntry[]> {
  const names = (await namesIn(SOURCES_FOLDER)).filter((name) => SOURCE_FILE.test(name));
  const paths = [MAIN_LIST, ...names.map((name) => join(SOURCES_FOLDER, name))];
  // A folder or a dangling link is ignored, as apt ignores it.
  const read = async (path: string): Promise<SourceEntry[]> =>
    parseEntries(path, await readFile(path, "utf8").catch(() => ""));
  const entriesByFile = await Promise.all(paths.map(read));
  return entriesByFile.flat();
}
