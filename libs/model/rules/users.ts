import { Presence, type User } from "../../api/index.js";
import { quote } from "../../base/text.js";
import type { Field } from "../manifest/field.js";
import { checkPath, isAccountName } from "./host-names.js";

/** Options may come before the key, and a comment after it. */
const SSH_KEY = /(?:^|\s)((?:ssh|ecdsa|sk)-[\w@.-]+)[ \t]+([A-Za-z0-9+/]+=*)(?:\s|$)/;

/** The key in a line of `authorized_keys`. */
export function keyIn(line: string): Readonly<{ type: string; encoded: string }> | undefined {
  const [, type, encoded] = SSH_KEY.exec(line) ?? [];
  return type && encoded ? { type, encoded } : undefined;
}

/** A key is a series of counted strings, of which the first repeats its type. That catches one that was cut short. */
export function isWholeKey(line: string): boolean {
  const { type = "", encoded = "" } = keyIn(line) ?? {};
  const blob = Buffer.from(encoded, "base64");
  let at = 0;
  let parts = 0;
  for (; at + 4 <= blob.length; parts++) at += 4 + blob.readUInt32BE(at);
  return at === blob.length && parts > 1 && blob.toString("latin1", 4, 4 + type.length) === type;
}

export function admitUser(name: string, user: User, field: Field): void {
  if (!isAccountName(name))
    field.report(`${quote(name)} is not an account's name: use up to 32 letters, digits and _ . -`);
  user.state = field.at("state").enumValue(user.state, Presence, Presence.PRESENT);
  if (user.state === Presence.ABSENT) {
    if (name === "root") field.at("state").report("root cannot be removed");
    if (user.groups.length > 0 || user.shell || user.sudo || user.sshKeys) {
      field.report("an absent user has no groups, shell, sudo or sshKeys; remove them");
    }
    return;
  }
  for (const [position, group] of user.groups.entries()) {
    if (!isAccountName(group)) field.at("groups", position).report(`${quote(group)} is not a group's name`);
  }
  user.groups = [...new Set(user.groups)].sort();
  if (user.shell.includes(":")) field.at("shell").report("a shell's path has no colon");
  else if (user.shell !== "") checkPath(user.shell, field.at("shell"));

  if (user.sshKeys === undefined) return;
  user.sshKeys.items = user.sshKeys.items.map((line) => line.trim());
  for (const [position, line] of user.sshKeys.items.entries()) {
    // The text is never quoted: it may be a private key given by mistake.
    if (line.length > 8_192 || /\p{Cc}/u.test(line) || line.startsWith("#") || !isWholeKey(line)) {
      field.at("sshKeys", position).report("is not one whole public key on one line, such as ssh-ed25519 AAAA… name");
    }
  }
}
