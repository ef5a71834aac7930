// Reads dnf's configuration, and writes a repository's file.
import { join } from "node:path";
import type { Repository } from "../../../../../../libs/api/index.js";
import { namesIn, readText } from "../../../../../../libs/base/files.js";
import { OWN_FILE_HEADER } from "../../../../shared/managed-files.js";
import type { OwnFile } from "../../host/own-files.js";
import { matchesAny } from "../name-patterns.js";

export type HostRepository = Readonly<{
  id: string;
  /** The file that defines the repository. */
  path: string;
  /** The base URLs, as they are written. */
  urls: readonly string[];
  /** The first base URL, or else the URL of the list of mirrors. */
  address: string;
}>;

type ConfigSection = Map<string, string>;

export const REPOSITORY_FOLDERS = ["/etc/yum.repos.d", "/etc/distro.repos.d", "/usr/share/dnf5/repos.d"];
/** dnf 5's config-manager turns repositories on and off here. */
const OVERRIDE_FOLDER = "/etc/dnf/repos.override.d";

const FALSE = /^(0|no|false|off)$/i;

/** Parses an INI file into its sections. As in dnf, an indented line continues the value above it. */
export function parseConfig(text: string): Map<string, ConfigSection> {
  const sections = new Map<string, ConfigSection>();
  const lines = text
    .replace(/^\s*[#;].*$/gm, "")
    .replace(/\r?\n[ \t]+(?=\S)/g, " ")
    .split("\n");
  let section: ConfigSection | undefined;
  for (const line of lines) {
    const heading = /^\s*\[([^\]]+)\]/.exec(line)?.[1];
    const [, key, value = ""] = /^([\w.-]+)\s*=(.*)/.exec(line) ?? [];
    if (heading !== undefined) {
      section = sections.get(heading) ?? new Map();
      sections.set(heading, section);
    } else if (key !== undefined) {
      section?.set(key, value.trim());
    }
  }
  return sections;
}

/** Reads one option of a file's section `main`. */
export async function readMainOption(path: string, option: string): Promise<string | undefined> {
  const sections = parseConfig((await readText(path)) ?? "");
  return sections.get("main")?.get(option);
}

async function sectionsIn(folder: string): Promise<{ id: string; path: string; options: ConfigSection }[]> {
  const found = [];
  for (const name of (await namesIn(folder)).filter((each) => each.endsWith(".repo"))) {
    const path = join(folder, name);
    for (const [id, options] of parseConfig((await readText(path)) ?? "")) found.push({ id, path, options });
  }
  return found;
}

export async function enabledRepositories(): Promise<HostRepository[]> {
  const overrides = await sectionsIn(OVERRIDE_FOLDER);
  const sections = (await Promise.all(REPOSITORY_FOLDERS.map(sectionsIn))).flat();
  return sections.flatMap(({ id, path, options: own }) => {
    const overriding = overrides.filter((override) => matchesAny(id, [override.id]));
    const options = new Map([...own, ...overriding.flatMap((override) => [...override.options])]);
    if (id === "main" || FALSE.test(options.get("enabled") ?? "")) return [];
    const urls = (options.get("baseurl") ?? "").split(/[\s,]+/).filter(Boolean);
    return { id, path, urls, address: urls[0] ?? options.get("metalink") ?? options.get("mirrorlist") ?? id };
  });
}

/** Builds the file with which oakum declares a repository to dnf. */
export function sourceFile(name: string, { url }: Repository, keyPath: string): OwnFile {
  const lines = [`[oakum-${name}]`, `name=${name}`, `baseurl=${url}`, "gpgcheck=1"];
  if (keyPath !== "") lines.push(`gpgkey=file://${keyPath}`);
  return { path: `/etc/yum.repos.d/oakum-${name}.repo`, content: `${OWN_FILE_HEADER}${lines.join("\n")}\n` };
}
