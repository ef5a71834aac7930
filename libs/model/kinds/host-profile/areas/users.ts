import { type LocalGroup, Presence, type User } from "../../../../api/index.js";
import { quote } from "../../../../base/text.js";
import type { Field } from "../../../manifest/field.js";
import { checkAbsent } from "../../../rules/files.js";
import { checkPath, isAccountName } from "../../../rules/host-names.js";
import { isWholeKey } from "../../../rules/users.js";
import { type AreaRules, admitEntries, mergeEntries } from "../area-rules.js";

const MAX_KEY_LINE_LENGTH = 8_192;

function checkAbsentUser(name: string, user: User, field: Field): void {
  if (name === "root") field.at("state").report("root cannot be removed");
  if (user.groups.length > 0 || user.shell || user.sudo || user.sshKeys) {
    field.report("an absent user has no groups, shell, sudo or sshKeys; remove them");
  }
  checkAbsent("user", user, ["uid", "home", "system"], field);
}

function admitGroups(groups: readonly string[], field: Field): string[] {
  for (const [position, group] of groups.entries()) {
    if (!isAccountName(group)) field.at(position).report(`${quote(group)} is not a group's name`);
  }
  return [...new Set(groups)].sort();
}

function admitSshKeys(given: readonly string[], field: Field): string[] {
  const lines = given.map((line) => line.trim());
  for (const [position, line] of lines.entries()) {
    // The message never quotes the line, because it may be a private key that was given by mistake.
    if (line.length > MAX_KEY_LINE_LENGTH || /\p{Cc}/u.test(line) || line.startsWith("#") || !isWholeKey(line)) {
      field.at(position).report("is not one whole public key on one line, such as ssh-ed25519 AAAA… name");
    }
  }
  return lines;
}

function admitUser(name: string, user: User, field: Field): void {
  if (!isAccountName(name)) {
    field.report(`${quote(name)} is not an account's name: use up to 32 letters, digits and _ . -`);
  }

  user.state = field.at("state").enumValue(user.state, Presence, Presence.PRESENT);
  if (user.state === Presence.ABSENT) {
    checkAbsentUser(name, user, field);
    return;
  }

  user.groups = admitGroups(user.groups, field.at("groups"));
  if (user.shell.includes(":")) field.at("shell").report("a shell's path has no colon");
  else if (user.shell !== "") checkPath(user.shell, field.at("shell"));
  if (user.uid === 0 && name !== "root") field.at("uid").report("0 would make it a second root; choose another");
  if (user.home?.includes(":")) field.at("home").report("a home's path has no colon");
  else if (user.home !== undefined) checkPath(user.home, field.at("home"));
  if (user.system && user.sshKeys && user.home === undefined)
    field.at("home").report("is required with sshKeys for a system account");
  if (user.sshKeys) user.sshKeys.items = admitSshKeys(user.sshKeys.items, field.at("sshKeys"));
}

export const userRules: AreaRules<Record<string, User>> = {
  admit: admitEntries(admitUser),
  merge: mergeEntries("user"),
};

function admitGroup(name: string, group: LocalGroup, field: Field): void {
  if (!isAccountName(name))
    field.report(`${quote(name)} is not a group's name: use up to 32 letters, digits and _ . -`);
  group.state = field.at("state").enumValue(group.state, Presence, Presence.PRESENT);
  if (group.gid === 0 && name !== "root") field.at("gid").report("0 is root's group; choose another");
  if (group.state !== Presence.ABSENT) return;
  checkAbsent("group", group, ["gid", "system"], field);
  if (["root", "sudo", "wheel"].includes(name))
    field.at("state").report(`removing ${name} would lock out administrators`);
}

export const groupRules: AreaRules<Record<string, LocalGroup>> = {
  admit: admitEntries(admitGroup),
  merge: mergeEntries("group"),
};
