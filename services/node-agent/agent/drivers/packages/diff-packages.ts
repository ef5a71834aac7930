import { type Package, Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import { isNodeCritical } from "../../../../../libs/model/profile/slots.js";
import type { InstalledPackage } from "../host/installed-packages.js";
import type { NoteValues } from "../host/notes.js";
import { isNewer, satisfies } from "../host/package-versions.js";

/** `replaces` is true if an installed version goes. */
export type PackageChange = Readonly<{
  action: "install" | "remove" | "hold" | "unhold" | "blocked";
  name: string;
  detail: string;
  replaces?: boolean;
}>;

/** What oakum has done to a host's packages. */
export type OwnPackages = Pick<NoteValues, "heldPackages" | "installedPins">;

/**
 * An older program may not read what a newer one has stored. So by default a pin only goes back from a version that
 * an earlier pin installed, which is how a mistake is undone. The data of a node's pods is not risked even then.
 */
function mayDowngrade(name: string, have: InstalledPackage, { installedPins = {} }: OwnPackages): boolean {
  const pin = entryOf(installedPins, name);
  return pin !== undefined && satisfies(have.version, pin) && !isNodeCritical(name);
}

function diffPackage(
  name: string,
  { state, version, allowDowngrade, overrideHold }: Package,
  have: InstalledPackage | undefined,
  own: OwnPackages,
): Omit<PackageChange, "name"> | undefined {
  const absent = state === Presence.ABSENT;
  if (have === undefined) return absent ? undefined : { action: "install", detail: version };
  const fits = version === "" || satisfies(have.version, version);
  if (have.held && !own.heldPackages.includes(name) && (absent || !(fits || overrideHold))) {
    const detail = `an administrator holds it at ${have.version}; lift that hold on the host, or change the profile`;
    return { action: "blocked", detail };
  }
  if (absent) return { action: "remove", detail: have.version, replaces: true };
  if (!fits && isNewer(have.version, version) && !(allowDowngrade ?? mayDowngrade(name, have, own))) {
    return {
      action: "blocked",
      detail: `${have.version} is newer than ${version}; set allowDowngrade, or pin the newer one`,
    };
  }
  if (!fits) return { action: "install", detail: `${have.version} → ${version}`, replaces: true };
  if (have.broken) return { action: "install", detail: "finishing an interrupted installation" };
  return version !== "" && !have.held ? { action: "hold", detail: `at ${have.version}` } : undefined;
}

export function diffPackages(
  wanted: Readonly<Record<string, Package>>,
  installed: ReadonlyMap<string, InstalledPackage>,
  own: OwnPackages,
): PackageChange[] {
  // A package that is to go keeps its hold until it has gone, as its removal may be refused.
  const isToGo = (name: string): boolean => entryOf(wanted, name)?.state === Presence.ABSENT && installed.has(name);
  const changes: PackageChange[] = own.heldPackages
    .filter((name) => !entryOf(wanted, name)?.version && !isToGo(name))
    .map((name) => ({ action: "unhold", name, detail: "no longer pinned" }));
  for (const [name, declared] of sortedEntries(wanted)) {
    const change = diffPackage(name, declared, installed.get(name), own);
    if (change) changes.push({ ...change, name });
  }
  return changes;
}
