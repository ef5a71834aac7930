import { deepEqual } from "fast-equals";
import { HostProfileSpec } from "../../../api/index.js";
import { digestOf } from "../../../base/digest.js";
import { isGiven } from "../../rules/files.js";

/** The fields of release 0.1, which are part of a digest even when they are empty. This list never grows. */
const FIRST_RELEASE_FIELDS: readonly string[] = [
  "packages",
  "files",
  "services",
  "repositories",
  "sysctls",
  "modules",
  "swap",
  "hostname",
  "users",
  "mode",
];

/** The lists and maps that the entries of release 0.1 have gained since. */
const NEWER_ENTRY_FIELDS: readonly string[] = ["after", "reload", "blocks", "lines"];

function withoutEmptyNewerFields(entries: Readonly<Record<string, object>>): Record<string, object> {
  const isKept = ([name, value]: [string, unknown]): boolean => !NEWER_ENTRY_FIELDS.includes(name) || isGiven(value);
  const trimmed = Object.entries(entries).map(([key, entry]) => [
    key,
    Object.fromEntries(Object.entries(entry).filter(isKept)),
  ]);
  return Object.fromEntries(trimmed);
}

/**
 * Identifies a host's merged state and its proxy variables. A newer field counts only where it is set. Otherwise each
 * release that adds an area would give every host a new state, although nothing has changed for it.
 */
export function digestOfState(state: HostProfileSpec, proxyEnvironment: Record<string, string>): string {
  const defaults = new Map(Object.entries(HostProfileSpec.create()));
  const fields = Object.entries(state).filter(
    ([name, value]) => FIRST_RELEASE_FIELDS.includes(name) || !deepEqual(value, defaults.get(name)),
  );
  const olderAreas = (["packages", "files", "services", "users"] as const).map((area) => [
    area,
    withoutEmptyNewerFields(state[area]),
  ]);
  return digestOf([Object.fromEntries([...fields, ...olderAreas]), proxyEnvironment]);
}
