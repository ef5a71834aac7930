// The forms of names that end up in commands and configuration files on hosts.

import { posix } from "node:path";
import { quote } from "../../base/text.js";
import type { Field } from "../manifest/field.js";

/** The name of the agent's own package and service. */
export const AGENT_NAME = "oakum-agent";

const MAX_PATH_LENGTH = 1024;
const MAX_FILE_NAME_BYTES = 255;
const MAX_HOSTNAME_LENGTH = 64;
const HOSTNAME_LABEL = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/;

export function isUnitName(name: string): boolean {
  return /^[A-Za-z0-9_][A-Za-z0-9:_.@\\-]{0,200}$/.test(name) && !name.endsWith("@");
}

/** `nginx.service` and `nginx` are one unit, and are stored in the short form. */
export function admitUnit(name: string, field: Field): string {
  const unit = name.replace(/\.service$/, "");
  if (/@(\.(socket|timer|path))?$/.test(unit)) {
    field.report(`${quote(name)} is a template; name one of its instances, such as ${unit.replace("@", "@main")}`);
  } else if (!isUnitName(unit)) {
    field.report(`${quote(name)} is not a systemd unit's name`);
  }
  if (unit === AGENT_NAME) field.report("the agent cannot manage its own service; remove this");
  return unit;
}

export function admitUnits(names: readonly string[], field: Field): string[] {
  return [...new Set(names.map((name, position) => admitUnit(name, field.at(position))))];
}

/** Checks the absolute path of something on a host. */
export function checkPath(path: string, field: Field): void {
  const isNormalised = path.startsWith("/") && posix.normalize(path) === path && !path.endsWith("/");
  const hasLongPart = path.split("/").some((part) => Buffer.byteLength(part) > MAX_FILE_NAME_BYTES);
  if (!isNormalised) {
    field.report("a path starts with / and has no .., . or // and no / at its end");
  } else if (/\p{Cc}/u.test(path)) {
    field.report("a path has no line breaks or other control characters");
  } else if (path.length > MAX_PATH_LENGTH || hasLongPart) {
    field.report("a path is limited to 1024 characters, and each part of it to 255 bytes");
  } else if (/^\/(proc|sys|dev)\//.test(path)) {
    field.report("/proc, /sys and /dev hold no regular files");
  }
}

export function isAccountName(name: string): boolean {
  return /^[A-Za-z_][A-Za-z0-9_.-]{0,30}[A-Za-z0-9_$]?$/.test(name);
}

function isHostname(name: string): boolean {
  if (name.length > MAX_HOSTNAME_LENGTH || /^([\d.]+|localhost)$/.test(name)) return false;
  return name.split(".").every((label) => HOSTNAME_LABEL.test(label));
}

/** Returns the host name in lower case. An empty one is accepted. */
export function admitHostname(given: string, field: Field): string {
  const name = given.toLowerCase();
  if (name !== "" && !isHostname(name)) {
    field.report(
      `${quote(given)} is not a host name: use up to 64 letters, digits, dashes and dots, and not localhost`,
    );
  }
  return name;
}
