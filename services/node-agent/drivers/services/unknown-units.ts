// A misspelt name in `restart` would otherwise restart nothing, and the old configuration would go on serving.
import { basename } from "node:path";
import { type HostProfileSpec, Presence } from "../../../../libs/api/index.js";
import { nearest } from "../../../../libs/base/text.js";
import type { Blocked, Goal } from "../driver.js";
import type { PackageManager } from "../packages/manager.js";
import type { ServiceManager } from "./services.js";

type System = Readonly<{ services: ServiceManager; packages: PackageManager }>;

/** One server under Debian's name and under Red Hat's, so that a profile for both may list both. */
const OTHER_NAMES = new Map([
  ["ssh", "sshd"],
  ["sshd", "ssh"],
]);

export function describeUnknownUnit(unit: string, state: HostProfileSpec): string {
  const meant = nearest(unit, Object.keys(state.services));
  const remedy = meant ? `did you mean ${meant}?` : "correct the name, or declare the package that has it";
  return `restart names ${unit}, and this host has no such unit; ${remedy}`;
}

/** Whether the profile declares the unit, or writes its file or that of its template. */
function isDeclared(unit: string, { services, files }: HostProfileSpec): boolean {
  const template = unit.replace(/@[^.]*/, "@");
  const names = [unit, template].flatMap((name) => [name, `${name}.service`]);
  const isUnitFile = (path: string): boolean => path.includes("/systemd/system/") && names.includes(basename(path));
  return Object.hasOwn(services, unit) || Object.keys(files).some(isUnitFile);
}

async function awaitsPackage({ packages }: System, state: HostProfileSpec): Promise<boolean> {
  const wanted = Object.entries(state.packages).filter(([, entry]) => entry.state !== Presence.ABSENT);
  if (wanted.length === 0) return false;
  const installed = await packages.installed();
  return wanted.some(([name]) => !installed.has(name));
}

/** Of the files that are about to be written, given with their restarts, those that name a unit which does not exist. */
export async function unknownRestarts(
  system: System,
  { state, returning }: Goal,
  restarts: ReadonlyMap<string, readonly string[]>,
): Promise<Blocked[]> {
  // A host that is given back gets its old files whether or not their programs are still there.
  if (returning) return [];
  const units = [...new Set([...restarts.values()].flat())].filter((unit) => !isDeclared(unit, state));
  const statuses = await system.services.observe(units);
  const missing = units.filter((_, index) => statuses[index]?.missing);
  if (missing.length === 0 || (await awaitsPackage(system, state))) return [];

  return [...restarts].flatMap(([target, own]) => {
    const hasOtherName = (unit: string): boolean => {
      const other = OTHER_NAMES.get(unit) ?? "";
      return own.includes(other) && !missing.includes(other);
    };
    const unit = own.find((each) => missing.includes(each) && !hasOtherName(each));
    return unit === undefined ? [] : { target, message: describeUnknownUnit(unit, state), needsCorrection: true };
  });
}
