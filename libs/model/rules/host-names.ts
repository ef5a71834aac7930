// The forms of names that end up in commands and configuration files on hosts.
import { posix } from "node:path";
import { quote } from "../../base/text.js";
import type { Field } from "../manifest/field.js";

export const AGENT_NAME = "oakum-agent";

export function isUnitName(name: string): boolean {
  return /^[A-Za-z0-9_][A-Za-z0-9:_.@\\-]{0,200}$/.test(name) && !name.endsWith("@");
}

/** `nginx.service` and `nginx` are one unit, and are stored in the short form. */
export function admitUnit(name: string, field: Field): string {
  const unit = name.replace(/\.service$/, "");
  if (/@(\.(socket|timer|path))?$/.test(unit)) {
    field.report(`${quote(name)} is a template; name one of its instances, such as ${unit.replace("@", "@main")}`);
  } else if (!isUnitName(unit)) field.report(`${quote(name)} is not a systemd unit's name`);
  if (unit === AGENT_NAME) field.report("the agent cannot manage its own service; remove this");
  return unit;
}

export function admitUnits(names: readonly string[], field: Field): string[] {
  return [...new Set(names.map((name, position) => admitUnit(name, field.at(position))))];
}

export function checkPath(path: string, field: Field): void {
  const plain = path.startsWith("/") && posix.normalize(path) === path && !path.endsWith("/");
  if (!plain) field.report("a file's path starts with / and has no .., . or // and no / at its end");
  else if (/\p{Cc}/u.test(path)) field.report("a file's path has no line breaks or other control characters");
  else if (path.length > 1024 || path.split("/").some((part) => Buffer.byteLength(part) > 255)) {
    field.report("a file's path is limited to 1024 characters, and each part of it to 255 bytes");
  } else if (/^\/(proc|sys|dev)\//.test(path)) field.report("/proc, /sys and /dev hold no regular files");
}

export function isAccountName(name: string): boolean {
  return /^[A-Za-z_][A-Za-z0-9_.-]{0,30}[A-Za-z0-9_$]?$/.test(name);
}

export function admitHostname(given: string, field: Field): string {
  const name = given.toLowerCase();
  const isLabel = (part: string): boolean => /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(part);
  if (name !== "" && (name.length > 64 || !name.split(".").every(isLabel) || /^([\d.]+|localhost)$/.test(name))) {
    field.report(
      `${quote(given)} is not a host name: use up to 64 letters, digits, dashes and dots, and not localhost`,
    );
  }
  return name;
}
