// The rules for what profiles and a machine's bootstrap put at paths on a host.
import { type File, Presence, type SecretKey } from "../../api/index.js";
import { kinds } from "../../api/kinds.js";
import { quote } from "../../base/text.js";
import type { Field } from "../manifest/field.js";
import { admitUnits, checkPath, isAccountName } from "./host-names.js";

const AGENT_FOLDERS = /^\/(etc|var\/lib|usr\/lib|usr\/libexec)\/oakum-agent(\/|$)/;

/** The fields of a file that only a profile can have. */
const PROFILE_FIELDS = ["template", "base64", "blocks", "lines", "reload", "when", "after"] as const;

/** Whether a field has been given. An empty list or map has not. */
export function isGiven(value: unknown): boolean {
  return typeof value === "object" && value !== null ? Object.keys(value).length > 0 : Boolean(value);
}

/** Reports each of the named fields that an absent entry has. */
export function checkAbsent<Entry>(
  noun: string,
  entry: Entry,
  names: readonly (keyof Entry & string)[],
  field: Field,
): void {
  for (const name of names)
    if (isGiven(entry[name])) field.at(name).report(`an absent ${noun} has no ${name}; remove this`);
}

/** Checks a reference to an entry of a Secret, and notes that the entry has to exist. */
export function admitSecretKey({ name, key }: SecretKey, field: Field): void {
  if (key === "") field.at("key").report("is required");
  field.at("name").refersTo(kinds.secret, name, key);
}

/** Checks one word of a command line. The first is the program. */
export function checkWord(word: string, position: number, field: Field): void {
  if (position === 0 && !/^[\w/][^\s]*$/.test(word)) {
    field.report(`${quote(word)} is not a program; no shell is used, so write a list such as [nginx, -t]`);
  }
  if (word.includes("\0")) field.report("an argument cannot hold a NUL character");
}

/** Checks a program and its arguments, which are run with no shell. An empty list is accepted. */
export function checkCommand(argv: readonly string[], field: Field): void {
  for (const [position, word] of argv.entries()) checkWord(word, position, field.at(position));
}

/** Checks a path that oakum is to write at. */
export function checkManagedPath(path: string, field: Field): void {
  checkPath(path, field);
  if (AGENT_FOLDERS.test(path)) field.report("this is the agent's own folder; choose another path");
}

/** Returns the mode as four octal digits, or empty if none is given. */
export function admitMode(mode: string, field: Field): string {
  if (mode === "") return "";
  const digits = /^(?:0o|0)?([0-7]{3,4})$/.exec(mode)?.[1];
  if (digits === undefined) field.report(`${quote(mode)} is not an octal mode, such as 0644`);
  return digits?.padStart(4, "0") ?? mode;
}

export function checkOwnership(entry: Readonly<{ owner: string; group: string }>, field: Field): void {
  for (const name of ["owner", "group"] as const) {
    if (/^\d{0,9}$/.test(entry[name]) || isAccountName(entry[name])) continue;
    field.at(name).report(`${quote(entry[name])} is neither an account's name nor its number`);
  }
}

function checkAbsentFile(file: File, field: Field): void {
  const names = ["content", "template", "base64", "secret", "blocks", "lines", "mode", "owner", "group"] as const;
  checkAbsent("file", file, names, field);
  if (file.check.some((word) => word.includes("{}"))) field.at("check").report("an absent file has no draft for {}");
}

/** Admits what the files of profiles and of bootstraps have in common, and fills in its defaults in place. */
export function admitFile(path: string, file: File, field: Field): void {
  checkManagedPath(path, field);
  file.state = field.at("state").enumValue(file.state, Presence, Presence.PRESENT);
  file.restart = admitUnits(file.restart, field.at("restart"));
  file.usesSecret = undefined;
  checkCommand(file.check, field.at("check"));
  for (const name of ["source", "templateSource"] as const) {
    if (file[name] !== undefined) field.at(name).report("only a profile in a file can name one; give the text itself");
  }
  if (file.state === Presence.ABSENT) {
    checkAbsentFile(file, field);
    return;
  }

  if (file.secret) {
    if (file.content !== undefined) field.at("secret").report("a file has content or secret, not both");
    admitSecretKey(file.secret, field.at("secret"));
  }
  // A Secret's text must not take on the mode of an existing file that everybody can read.
  file.mode = admitMode(file.mode || (file.secret ? "0600" : ""), field.at("mode"));
  checkOwnership(file, field);
}

export function admitBootstrapFile(path: string, file: File, field: Field): void {
  admitFile(path, file, field);
  const unsupported = PROFILE_FIELDS.filter((name) => isGiven(file[name]));
  for (const name of unsupported) field.at(name).report("is only for the files of a HostProfile; remove this");
  const lacksText = file.state !== Presence.ABSENT && file.content === undefined && file.secret === undefined;
  if (lacksText && unsupported.length === 0)
    field.at("content").report('is required, or secret; "" makes an empty file');
}
