import { posix } from "node:path";
import { type File, type HostProfile, type Package, Presence, type Service, ServiceState } from "../../api/index.js";
import { kinds, type Whole } from "../../api/kinds.js";
import { quote } from "../../base/text.js";
import type { Field } from "../field.js";
import { admitFirewall } from "./firewall.js";
import { checkLabels } from "./metadata.js";

const AGENT_UNIT = "oakum-agent";

/** gRPC lets any number through as an enum. */
function admitEnum<T extends number>(value: T, known: Record<string, T>, fallback: T, field: Field): T {
  if (!Object.values(known).includes(value)) field.report(`${value} is not a known value`);
  return value === 0 ? fallback : value;
}

function admitPackage(name: string, wanted: Package, field: Field): void {
  // A dash at the end would make apt remove the package.
  if (!/^[A-Za-z0-9][A-Za-z0-9+._-]{0,127}$/.test(name) || name.endsWith("-")) {
    field.report(
      `${quote(name)} is not a package name: use letters, digits and + . _ -, and put a version under version`,
    );
  }
  wanted.state = admitEnum(wanted.state, Presence, Presence.PRESENT, field.at("state"));
  wanted.version = wanted.version.replace(/^v(?=\d)/i, "");
  if (wanted.version === "") return;
  if (wanted.state === Presence.ABSENT) field.at("version").report("an absent package has no version; remove this");
  else if (!/^(\d+:)?\d[A-Za-z0-9.+~^_-]{0,127}$/.test(wanted.version)) {
    field.at("version").report(`${quote(wanted.version)} is not a version, such as 1.6.20 or 1.6.20-1`);
  }
}

/** `nginx.service` and `nginx` are one unit, and are stored in the short form. */
function admitUnit(name: string, field: Field): string {
  const unit = name.replace(/\.service$/, "");
  if (!/^[A-Za-z0-9_][A-Za-z0-9:_.@\\-]{0,200}$/.test(unit) || unit.endsWith("@")) {
    field.report(`${quote(name)} is not a systemd unit's name`);
  }
  if (unit === AGENT_UNIT) field.report("the agent cannot manage its own service; remove this");
  return unit;
}

function checkPath(path: string, field: Field): void {
  const plain = path.startsWith("/") && posix.normalize(path) === path && !path.endsWith("/");
  if (!plain) field.report("a file's path starts with / and has no .., . or // and no / at its end");
  else if (/\p{Cc}/u.test(path)) field.report("a file's path has no line breaks or other control characters");
  else if (path.length > 1024 || path.split("/").some((part) => Buffer.byteLength(part) > 255)) {
    field.report("a file's path is limited to 1024 characters, and each part of it to 255 bytes");
  } else if (/^\/(proc|sys|dev)\//.test(path)) field.report("/proc, /sys and /dev hold no regular files");
}

function admitFile(file: File, field: Field): void {
  file.state = admitEnum(file.state, Presence, Presence.PRESENT, field.at("state"));
  file.restart = [...new Set(file.restart.map((unit, position) => admitUnit(unit, field.at("restart", position))))];
  if (file.state === Presence.ABSENT) {
    for (const name of ["content", "secret", "mode", "owner", "group"] as const) {
      if (file[name]) field.at(name).report(`an absent file has no ${name}; remove this`);
    }
    return;
  }

  if (file.content === undefined && !file.secret)
    field.at("content").report('is required, or secret; "" makes an empty file');
  if (file.secret) {
    if (file.content !== undefined) field.at("secret").report("a file has content or secret, not both");
    if (file.secret.key === "") field.at("secret", "key").report("is required");
    field.at("secret", "name").refersTo(kinds.secret, file.secret.name, file.secret.key);
  }
  const digits = /^(?:0o|0)?([0-7]{3,4})$/.exec(file.mode || (file.secret ? "0600" : "0644"))?.[1];
  if (digits) file.mode = digits.padStart(4, "0");
  else field.at("mode").report(`${quote(file.mode)} is not an octal mode, such as 0644`);
  for (const name of ["owner", "group"] as const) {
    if (/^([A-Za-z_][A-Za-z0-9_.-]{0,31}\$?|\d{1,9}|)$/.test(file[name])) continue;
    field.at(name).report(`${quote(file[name])} is neither an account's name nor its number`);
  }
}

export function admitHostProfile({ spec }: Whole<HostProfile>, field: Field): void {
  checkLabels(spec.selector?.matchLabels ?? {}, field.at("selector", "matchLabels"));
  for (const [name, wanted] of Object.entries(spec.packages)) admitPackage(name, wanted, field.at("packages", name));
  for (const [path, file] of Object.entries(spec.files)) {
    checkPath(path, field.at("files", path));
    admitFile(file, field.at("files", path));
  }

  const services = new Map<string, Service>();
  for (const [name, { state }] of Object.entries(spec.services)) {
    const item = field.at("services", name);
    const unit = admitUnit(name, item);
    if (services.has(unit)) item.report(`${unit} and ${unit}.service are the same unit; remove one`);
    services.set(unit, { state: admitEnum(state, ServiceState, ServiceState.RUNNING, item.at("state")) });
  }
  spec.services = Object.fromEntries(services);
  if (spec.firewall) admitFirewall(spec.firewall, field.at("firewall"));
}
