import { deepEqual } from "fast-equals";
import { HostProfileSpec } from "../../../api/index.js";
import { digestOf } from "../../../base/digest.js";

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

/**
 * Identifies a host's merged state and its proxy variables. A newer field counts only where it is set. Otherwise each
 * release that adds an area would give every host a new state, although nothing has changed for it.
 */
export function digestOfState(state: HostProfileSpec, proxyEnvironment: Record<string, string>): string {
  const defaults = new Map(Object.entries(HostProfileSpec.create()));
  const fields = Object.entries(state).filter(
    ([name, value]) => FIRST_RELEASE_FIELDS.includes(name) || !deepEqual(value, defaults.get(name)),
  );
  return digestOf([Object.fromEntries(fields), proxyEnvironment]);
}
