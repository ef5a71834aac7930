// Finds the names of units that do not exist. A misspelt name would otherwise start or restart nothing, and the old
// configuration would go on serving.

import { basename } from "node:path";
import { type HostProfileSpec, Presence } from "../../../../../libs/api/index.js";
import { nearest } from "../../../../../libs/base/text.js";
import type { Blocked, Goal } from "../driver.js";
import type { PackageManager } from "../host/package-manager.js";
import { installedUnder } from "../host/package-names.js";
import { satisfies } from "../host/package-versions.js";
import { findUnits, type UnitSystem } from "./units.js";

type UnitLookupSystem = Pick<UnitSystem, "services" | "notes"> & Readonly<{ packages: PackageManager }>;

export const NO_SUCH_UNIT = "this host has no such unit; correct the name, or declare the package that has it";

export function describeUnknownRestart(unit: string, state: HostProfileSpec, field = "restart"): string {
  const meant = nearest(unit, Object.keys(state.services));
  const cause = meant ? `this host has no such unit; did you mean ${meant}?` : NO_SUCH_UNIT;
  return `${field} names ${unit}, and ${cause}`;
}

/** Returns the declared path of the unit's file, or of its template's. */
export function declaredUnitFile(unit: string, { files, links, downloads }: HostProfileSpec): string | undefined {
  const template = unit.replace(/@[^.]*/, "@");
  const names = [unit, template].flatMap((name) => [name, `${name}.service`]);
  return Object.keys({ ...files, ...links, ...downloads }).find(
    (path) => path.includes("/systemd/system/") && names.includes(basename(path)),
  );
}

/** Whether a package that has yet to be installed or changed may bring a unit. */
export async function awaitsPackage({ packages }: UnitLookupSystem, state: HostProfileSpec): Promise<boolean> {
  const wanted = Object.entries(state.packages).filter(([, entry]) => entry.state !== Presence.ABSENT);
  if (wanted.length === 0) return false;

  const names = wanted.map(([name]) => name);
  const installed = await installedUnder(packages, names);
  return wanted.some(([name, { version }]) => {
    const present = installed.get(name);
    return present === undefined || (version !== "" && !satisfies(present.version, version));
  });
}

/**
 * Reports each file that would restart a unit which does not exist. `restarts` has the files that are about to be
 * written.
 */
export async function unknownRestarts(
  system: UnitLookupSystem,
  { state, returning }: Goal,
  restarts: ReadonlyMap<string, readonly string[]>,
  field = "restart",
): Promise<Blocked[]> {
  // A host that is given back gets its old files whether or not their programs are still there.
  if (returning) return [];
  const isDeclared = (unit: string): boolean =>
    Object.hasOwn(state.services, unit) || declaredUnitFile(unit, state) !== undefined;
  const units = [...new Set([...restarts.values()].flat())].filter((unit) => !isDeclared(unit));
  const statuses = await findUnits(system, units);
  const missing = units.filter((_, index) => statuses[index]?.missing);
  if (missing.length === 0 || (await awaitsPackage(system, state))) return [];

  return [...restarts].flatMap(([target, own]) => {
    const unit = own.find((each) => missing.includes(each));
    return unit === undefined
      ? []
      : { target, message: describeUnknownRestart(unit, state, field), needsCorrection: true };
  });
}
