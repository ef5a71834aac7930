import { type Package, Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import { isNodeCritical } from "../../../../../libs/model/profile/slots.js";
import type { InstalledPackage } from "../host/installed-packages.js";
import type { NoteValues } from "../host/notes.js";
import { isNewer, satisfies } from "../host/package-versions.js";

export type PackageChange = Readonly<{
  action: "install" | "remove" | "hold" | "unhold" | "blocked";
  name: string;
  detail: string;
  /** This is true if the change removes or replaces an installed version. */
  replaces?: boolean;
}>;

/** The holds and pins that oakum itself has put in place on a host. */
export type OwnPackages = Pick<NoteValues, "heldPackages" | "installedPins">;

/**
 * An older program may not read what a newer one has stored. By default, a pin therefore downgrades only a version that
 * an earlier pin installed, which is how a mistake is undone. A node's critical packages are not downgraded even then.
 */
function mayDowngrade(name: string, current: InstalledPackage, { installedPins = {} }: OwnPackages): boolean {
  const pin = entryOf(installedPins, name);
  return pin !== undefined && satisfies(current.version, pin) && !isNodeCritical(name);
}

/** Explains why an installed package must not be changed as declared. Returns undefined if it may be. */
function findObstacle(
  name: string,
  declared: Package,
  current: InstalledPackage,
  own: OwnPackages,
): string | undefined {
  const { state, version, allowDowngrade, overrideHold } = declared;
  const absent = state === Presence.ABSENT;
  const needsOtherVersion = version !== "" && !satisfies(current.version, version);

  const isHeldByAdministrator = current.held && !own.heldPackages.includes(name);
  if (isHeldByAdministrator && (absent || (needsOtherVersion && !overrideHold)))
    return `an administrator holds it at ${current.version}; lift that hold on the host, or change the profile`;

  const isDowngrade = !absent && needsOtherVersion && isNewer(current.version, version);
  if (isDowngrade && !(allowDowngrade ?? mayDowngrade(name, current, own)))
    return `${current.version} is newer than ${version}; set allowDowngrade, or pin the newer one`;
  return undefined;
}

function diffPackage(
  name: string,
  declared: Package,
  current: InstalledPackage | undefined,
  own: OwnPackages,
): Omit<PackageChange, "name"> | undefined {
  const { state, version } = declared;
  const absent = state === Presence.ABSENT;
  if (current === undefined) return absent ? undefined : { action: "install", detail: version };

  const obstacle = findObstacle(name, declared, current, own);
  if (obstacle) return { action: "blocked", detail: obstacle };

  if (absent) return { action: "remove", detail: current.version, replaces: true };
  if (version !== "" && !satisfies(current.version, version))
    return { action: "install", detail: `${current.version} → ${version}`, replaces: true };
  if (current.broken) return { action: "install", detail: "finishing an interrupted installation" };
  return version !== "" && !current.held ? { action: "hold", detail: `at ${current.version}` } : undefined;
}

/** Compares the declared packages with the installed ones, and returns the changes that would make them agree. */
export function diffPackages(
  wanted: Readonly<Record<string, Package>>,
  installed: ReadonlyMap<string, InstalledPackage>,
  own: OwnPackages,
): PackageChange[] {
  // A package that is to be removed keeps its hold until it is gone, as its removal may be refused.
  const isToBeRemoved = (name: string): boolean =>
    entryOf(wanted, name)?.state === Presence.ABSENT && installed.has(name);
  const changes: PackageChange[] = own.heldPackages
    .filter((name) => !entryOf(wanted, name)?.version && !isToBeRemoved(name))
    .map((name) => ({ action: "unhold", name, detail: "no longer pinned" }));
  for (const [name, declared] of sortedEntries(wanted)) {
    const change = diffPackage(name, declared, installed.get(name), own);
    if (change) changes.push({ ...change, name });
  }
  return changes;
}
