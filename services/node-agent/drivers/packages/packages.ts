import { type Package, Presence } from "../../../../libs/api/index.js";
import { entryOf } from "../../../../libs/api/labels.js";
import { sortedEntries } from "../../../../libs/base/order.js";
import { type Driver, type DriverPlan, type Step, shared } from "../driver.js";
import type { Notes } from "../notes.js";
import { satisfies } from "./versions.js";

/** `broken` is one whose installation began and did not finish. */
export type InstalledPackage = Readonly<{ version: string; held: boolean; broken: boolean }>;
export type PackageRequest = Readonly<{ name: string; version: string }>;

export interface PackageManager {
  installed(): Promise<ReadonlyMap<string, InstalledPackage>>;
  /** An empty version means the manager's own choice. It removes nothing to make room. */
  install(requests: readonly PackageRequest[]): Promise<void>;
  /** Refuses if packages outside the list depend on one in it. */
  remove(names: readonly string[]): Promise<void>;
  setHold(name: string, held: boolean): Promise<void>;
}

export type PackageChange = Readonly<{
  action: "install" | "remove" | "hold" | "unhold" | "blocked";
  name: string;
  detail: string;
}>;

export function diffPackages(
  wanted: Readonly<Record<string, Package>>,
  installed: ReadonlyMap<string, InstalledPackage>,
  ownHolds: readonly string[],
): PackageChange[] {
  const changes: PackageChange[] = ownHolds
    .filter((name) => !entryOf(wanted, name)?.version)
    .map((name) => ({ action: "unhold", name, detail: "no longer pinned" }));
  for (const [name, { state, version }] of sortedEntries(wanted)) {
    const have = installed.get(name);
    const absent = state === Presence.ABSENT;
    const fits = have !== undefined && (version === "" || satisfies(have.version, version));
    if (have?.held && !ownHolds.includes(name) && (absent || !fits)) {
      const detail = `an administrator holds it at ${have.version}; lift that hold on the host, or change the profile`;
      changes.push({ action: "blocked", name, detail });
    } else if (absent) {
      if (have) changes.push({ action: "remove", name, detail: have.version });
    } else if (!fits || have.broken) {
      const detail = have?.broken
        ? "finishing an interrupted installation"
        : have
          ? `${have.version} → ${version}`
          : version;
      changes.push({ action: "install", name, detail });
    } else if (version !== "" && !have.held) changes.push({ action: "hold", name, detail: `at ${have.version}` });
  }
  return changes;
}

/** One run for all is quicker. If that fails, each runs alone, so that one bad package stops no other. */
function together<T>(all: readonly T[], act: (some: readonly T[]) => Promise<void>): (one: T) => Promise<void> {
  const attempt = shared(() => act(all));
  return (one) => (all.length > 1 ? attempt().catch(() => act([one])) : attempt());
}

export function packagesDriver(manager: PackageManager, notes: Notes): Driver {
  async function hold(name: string): Promise<void> {
    await notes.add("heldPackages", [name]);
    await manager.setHold(name, true);
  }

  return {
    area: "package",
    async plan({ state: { packages } }): Promise<DriverPlan> {
      const ownHolds = notes.values.heldPackages;
      if (Object.keys(packages).length + ownHolds.length === 0) return { steps: [], blocked: [] };
      const installed = await manager.installed();
      const changes = diffPackages(packages, installed, ownHolds);
      const namesTo = (action: string): string[] => changes.filter((c) => c.action === action).map(({ name }) => name);
      const versionOf = (name: string): string => entryOf(packages, name)?.version ?? "";

      const install = together(namesTo("install"), (names) =>
        manager.install(names.map((name) => ({ name, version: versionOf(name) }))),
      );
      const actions: Record<Exclude<PackageChange["action"], "blocked">, (name: string) => Promise<void>> = {
        async unhold(name) {
          if (installed.get(name)?.held) await manager.setHold(name, false);
          await notes.remove("heldPackages", name);
        },
        // Removals come before installs, to make room for packages that conflict with them.
        remove: together(namesTo("remove"), (names) => manager.remove(names)),
        async install(name) {
          await install(name);
          if (versionOf(name) !== "") await hold(name);
        },
        hold,
      };
      const steps = Object.entries(actions).flatMap(([action, act]): Step[] =>
        changes
          .filter((change) => change.action === action)
          .map(({ name, detail }) => ({ action, target: name, detail, apply: () => act(name) })),
      );
      const blocked = changes.filter(({ action }) => action === "blocked");
      return { steps, blocked: blocked.map(({ name, detail }) => ({ target: name, message: detail })) };
    },
  };
}
