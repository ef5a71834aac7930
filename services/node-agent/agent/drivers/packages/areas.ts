// The areas of a profile that the package manager carries out.
import { Package, Presence, type Repository, type Updates } from "../../../../../libs/api/index.js";
import { type HostArea, presentKeys, unrecordedKeys } from "../area.js";
import type { BaseSystem } from "../host/base-system.js";
import { installedUnder } from "../host/package-names.js";
import { deadSourcesDriver } from "./dead-sources.js";
import { packagesDriver } from "./packages.js";
import { repositoriesDriver } from "./repositories.js";
import { type StaleServiceSystem, staleServicesDriver } from "./stale-services.js";
import { updatesDriver } from "./updates.js";

type Packages = Record<string, Package>;

async function recordPackages(system: BaseSystem, declared: Packages, recorded: Packages): Promise<Packages> {
  const names = unrecordedKeys(declared, recorded);
  if (names.length === 0) return recorded;

  const installed = await installedUnder(system.packages, names);
  const packages = { ...recorded };
  for (const name of names) {
    packages[name] = Package.fromPartial({ state: installed.has(name) ? Presence.PRESENT : Presence.ABSENT });
  }
  return packages;
}

export const repositoriesArea: HostArea<Record<string, Repository>> = {
  pipeline: "software",
  createDrivers: (system) => [repositoriesDriver(system)],
  onFailedTrial: "keep",
  baseline: "none",
  leftovers: () => ({}),
};

export const packagesArea: HostArea<Packages> = {
  pipeline: "software",
  createDrivers: (system) => [packagesDriver(system)],
  onFailedTrial: "keep",
  baseline: {
    record: recordPackages,
    // An absent package is removed and not purged, so its data stays.
    restore: (_system, declared, recorded) => ({ ...recorded, ...declared }),
  },
  leftovers: (declared, notes) => ({ package: presentKeys(declared), "package hold": notes.heldPackages }),
};

export const updatesArea: HostArea<Updates | undefined, BaseSystem & StaleServiceSystem> = {
  pipeline: "software",
  createDrivers: (system) => [updatesDriver(system), deadSourcesDriver(system), staleServicesDriver(system)],
  onFailedTrial: "keep",
  baseline: "none",
  leftovers: () => ({}),
};
