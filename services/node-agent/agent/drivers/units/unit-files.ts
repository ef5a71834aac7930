// Writes the systemd units that stand for a profile's timers and mounts.
import { OWN_FILE_HEADER } from "../../../shared/managed-files.js";
import { UNIT_FOLDER } from "../host/boot-unit.js";
import type { OwnFile } from "../host/own-files.js";

/** The settings of a unit, by section. One that is undefined or empty is left out. */
export type UnitSections = Readonly<Record<string, Readonly<Record<string, string | undefined>>>>;

const escapedByte = (byte: number): string => `\\x${byte.toString(16).padStart(2, "0")}`;

/** A percent sign would start one of systemd's specifiers. */
export function literalValue(text: string): string {
  return text.replaceAll("%", "%%");
}

/** Formats a command line so that systemd passes each word on as it is. */
export function commandLine(argv: readonly string[]): string {
  const words = argv.map((word, index) => {
    const escaped = literalValue(word).replace(/["\\]|[^ -~\u0080-\u{10ffff}]/gu, (character) =>
      escapedByte(character.charCodeAt(0)),
    );
    // systemd expands variables in the arguments, and not in the program's name.
    return `"${index === 0 ? escaped : escaped.replaceAll("$", "$$$$")}"`;
  });
  return words.join(" ");
}

/** Does what `systemd-escape --path` does. A mount's unit has to be named so. */
export function escapePath(path: string): string {
  const escaped = path
    .slice(1)
    .replace(/^\.|[^A-Za-z0-9:_./]/gu, (character) => [...Buffer.from(character)].map(escapedByte).join(""));
  return escaped.replaceAll("/", "-");
}

export function unitFile(unit: string, sections: UnitSections): OwnFile {
  const paragraphs = Object.entries(sections).map(([section, settings]) => {
    const lines = Object.entries(settings).flatMap(([name, value]) => (value ? `${name}=${value}\n` : []));
    return `[${section}]\n${lines.join("")}`;
  });
  return { path: `${UNIT_FOLDER}/${unit}`, content: OWN_FILE_HEADER + paragraphs.join("\n") };
}
