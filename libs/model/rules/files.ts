import { type File, Presence, type SecretKey } from "../../api/index.js";
import { kinds } from "../../api/kinds.js";
import { quote } from "../../base/text.js";
import type { Field } from "../manifest/field.js";
import { admitUnits, checkPath, isAccountName } from "./host-names.js";

const AGENT_FOLDERS = /^\/(etc|var\/lib|usr\/lib|usr\/libexec)\/oakum-agent(\/|$)/;

/** Checks a reference to an entry of a Secret, and notes that the entry has to exist. */
export function admitSecretKey({ name, key }: SecretKey, field: Field): void {
  if (key === "") field.at("key").report("is required");
  field.at("name").refersTo(kinds.secret, name, key);
}

/** Checks a program and its arguments, which are run with no shell. An empty list is accepted. */
export function checkCommand(argv: readonly string[], field: Field): void {
  const [program] = argv;
  if (program !== undefined && !/^[\w/][^\s]*$/.test(program)) {
    field.at(0).report(`${quote(program)} is not a program; no shell is used, so write a list such as [nginx, -t]`);
  }
  for (const [position, argument] of argv.entries()) {
    if (argument.includes("\0")) field.at(position).report("an argument cannot hold a NUL character");
  }
}

function checkAbsentFile(file: File, field: Field): void {
  for (const name of ["content", "secret", "mode", "owner", "group"] as const) {
    if (file[name]) field.at(name).report(`an absent file has no ${name}; remove this`);
  }
  if (file.check.some((word) => word.includes("{}"))) field.at("check").report("an absent file has no draft for {}");
}

function checkContent({ content, secret }: File, field: Field): void {
  if (secret) {
    if (content !== undefined) field.at("secret").report("a file has content or secret, not both");
    admitSecretKey(secret, field.at("secret"));
  } else if (content === undefined) {
    field.at("content").report('is required, or secret; "" makes an empty file');
  }
}

/** Returns the mode as four octal digits, or empty for a file that keeps its mode. */
function admitMode({ mode, secret }: File, field: Field): string {
  // A Secret's text must not take on the mode of an existing file that everybody can read.
  if (mode === "") return secret ? "0600" : "";

  const digits = /^(?:0o|0)?([0-7]{3,4})$/.exec(mode)?.[1];
  if (digits === undefined) field.report(`${quote(mode)} is not an octal mode, such as 0644`);
  return digits?.padStart(4, "0") ?? mode;
}

/** Admits a file of a profile or of a machine's bootstrap, and fills in its defaults in place. */
export function admitFile(path: string, file: File, field: Field): void {
  checkPath(path, field);
  if (AGENT_FOLDERS.test(path)) field.report("this is the agent's own folder; choose another path");
  file.state = field.at("state").enumValue(file.state, Presence, Presence.PRESENT);
  file.restart = admitUnits(file.restart, field.at("restart"));
  checkCommand(file.check, field.at("check"));
  if (file.state === Presence.ABSENT) {
    checkAbsentFile(file, field);
    return;
  }

  checkContent(file, field);
  file.mode = admitMode(file, field.at("mode"));
  for (const name of ["owner", "group"] as const) {
    if (/^\d{0,9}$/.test(file[name]) || isAccountName(file[name])) continue;
    field.at(name).report(`${quote(file[name])} is neither an account's name nor its number`);
  }
}
