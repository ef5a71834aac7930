// The rules for directories, links and mounts.
import { type Directory, type Link, type Mount, Presence } from "../../../../api/index.js";
import { quote } from "../../../../base/text.js";
import type { Field } from "../../../manifest/field.js";
import { admitMode, checkAbsent, checkManagedPath, checkOwnership } from "../../../rules/files.js";
import { admitUnits } from "../../../rules/host-names.js";
import { type AreaRules, admitEntries, entryTemplates, mergeEntries, publicField, publicItems } from "../area-rules.js";

/** Every user has to reach these, and only root may change them, or the host stops working. */
const SYSTEM_DIRECTORY =
  /^\/(bin|etc|home|lib(32|64)?|run|sbin|usr|var|usr\/(local\/)?(bin|lib(64|exec)?|sbin|share)|usr\/local|var\/lib|etc\/systemd)$/;
/** These may have another mode, but removing one would take the host or its data with it. */
const VITAL_DIRECTORY = /^\/([^/]+|var\/(log|tmp|cache|spool|lib\/(dpkg|rpm|etcd|kubelet))|etc\/(ssh|kubernetes))$/;
const OPEN_TO_ALL = 0o555;
const WRITABLE_BY_OTHERS = 0o002;

/** Reports a directory that belongs to the operating system, where `what` would break it. */
function refuseSystemDirectory(path: string, what: string, field: Field): void {
  if (SYSTEM_DIRECTORY.test(path)) field.report(`${what} would break the host; name a directory inside ${path}`);
}

function checkSystemAttributes(path: string, { mode, owner }: Directory, field: Field): void {
  const bits = Number.parseInt(mode || "0755", 8);
  // Hardening guides close /home to listing, which leaves the way through it open.
  const neededBits = path === "/home" ? 0o111 : OPEN_TO_ALL;
  const isUsable = (bits & neededBits) === neededBits && (bits & WRITABLE_BY_OTHERS) === 0;
  if (!isUsable) refuseSystemDirectory(path, `the mode ${mode}`, field.at("mode"));
  if (!["", "root", "0"].includes(owner)) refuseSystemDirectory(path, "another owner", field.at("owner"));
}

function admitDirectory(path: string, directory: Directory, field: Field): void {
  checkManagedPath(path, field);
  directory.state = field.at("state").enumValue(directory.state, Presence, Presence.PRESENT);
  if (directory.state === Presence.ABSENT) {
    checkAbsent("directory", directory, ["mode", "owner", "group"], field);
    const isVital = SYSTEM_DIRECTORY.test(path) || VITAL_DIRECTORY.test(path);
    if (isVital && directory.deleteContents) field.report(`oakum never empties ${path}; name what is to go inside it`);
    return;
  }

  if (directory.deleteContents) field.at("deleteContents").report("is only for an absent directory; remove this");
  directory.mode = admitMode(directory.mode, field.at("mode"));
  if (/^\d[0246]\d\d$/.test(directory.mode)) {
    field.at("mode").report(`${directory.mode} lets not even the owner into a directory; use a mode such as 0755`);
  } else {
    checkSystemAttributes(path, directory, field);
  }
  checkOwnership(directory, field);
}

export const directoryRules: AreaRules<Record<string, Directory>> = {
  admit: admitEntries(admitDirectory),
  merge: mergeEntries("directory"),
};

function admitLink(path: string, link: Link, field: Field): void {
  checkManagedPath(path, field);
  refuseSystemDirectory(path, "changing this", field);
  link.state = field.at("state").enumValue(link.state, Presence, Presence.PRESENT);
  link.restart = admitUnits(link.restart, field.at("restart"));
  link.reload = admitUnits(link.reload, field.at("reload"));
  if (link.state === Presence.ABSENT) checkAbsent("link", link, ["target", "force"], field);
  else if (link.target === path) field.at("target").report("is the link itself; give the path that it points to");
}

function checkOneLine(text: string, field: Field): void {
  if (text === "") field.report("is required");
  else if (/\p{Cc}/u.test(text) || text.length > 1024) field.report("must be one line of up to 1024 characters");
}

export const linkRules: AreaRules<Record<string, Link>> = {
  admit: admitEntries(admitLink),
  merge: mergeEntries("link"),
  templateFields: entryTemplates((link) =>
    link.state === Presence.ABSENT ? [] : [publicField(link, "target", checkOneLine)],
  ),
};

function admitMount(path: string, mount: Mount, field: Field): void {
  checkManagedPath(path, field);
  if (path !== "/home") refuseSystemDirectory(path, "mounting over this", field);
  if (/[\s\\]$/.test(path)) field.report("a mount point cannot end in a space or a backslash");
  mount.state = field.at("state").enumValue(mount.state, Presence, Presence.PRESENT);
  if (mount.state === Presence.ABSENT) {
    checkAbsent("mount", mount, ["source", "type", "options"], field);
  } else if (!/^[a-z0-9][\w.-]{0,31}$/.test(mount.type)) {
    field.at("type").report("is required, such as ext4, nfs or tmpfs; a bind mount has none");
  }
}

/** systemd's unit files drop white space at the ends of a value, and join a line that ends in a backslash. */
function checkMountSource(source: string, field: Field): void {
  checkOneLine(source, field);
  if (/^\s|[\s\\]$/.test(source)) field.report("cannot start or end with a space, or end with a backslash");
}

function checkMountOption(option: string, _position: number, field: Field): void {
  if (!/^[^\s,\\]+$/.test(option) || /\p{Cc}/u.test(option)) {
    field.report(`${quote(option)} is not one option; write a list such as [noatime, size=64m]`);
  } else if (/^pass(word)?=/.test(option)) {
    field.report("every user could read this password; write it to a file, and name that with credentials=");
  }
}

export const mountRules: AreaRules<Record<string, Mount>> = {
  admit: admitEntries(admitMount),
  merge: mergeEntries("mount"),
  templateFields: entryTemplates((mount) => {
    if (mount.state === Presence.ABSENT) return [];
    return [publicField(mount, "source", checkMountSource), ...publicItems(mount.options, "options", checkMountOption)];
  }),
};
