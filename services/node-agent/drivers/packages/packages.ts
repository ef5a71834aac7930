import { type HostProfileSpec, type Package, Presence } from "../../../../libs/api/index.js";
import { entryOf } from "../../../../libs/api/labels.js";
import { sortedEntries } from "../../../../libs/base/order.js";
import { isNodeCritical } from "../../../../libs/profiles/slots.js";
import { type Driver, type DriverPlan, type Goal, type Step, together, WaitError } from "../driver.js";
import { checkOf } from "../files/files.js";
import type { Notes } from "../notes.js";
import type { InstalledPackage, PackageManager } from "./manager.js";
import { isNewer, satisfies } from "./versions.js";

export type PackageSystem = Readonly<{ packages: PackageManager; notes: Notes }>;

/** `replaces` is true if an installed version goes. */
export type PackageChange = Readonly<{
  action: "install" | "remove" | "hold" | "unhold" | "blocked";
  name: string;
  detail: string;
  replaces?: boolean;
}>;

function diffPackage(
  name: string,
  { state, version, allowDowngrade = !isNodeCritical(name), overrideHold }: Package,
  have: InstalledPackage | undefined,
  isOwnHold: boolean,
): Omit<PackageChange, "name"> | undefined {
  const absent = state === Presence.ABSENT;
  if (have === undefined) return absent ? undefined : { action: "install", detail: version };
  const fits = version === "" || satisfies(have.version, version);
  if (have.held && !isOwnHold && (absent || !(fits || overrideHold))) {
    const detail = `an administrator holds it at ${have.version}; lift that hold on the host, or change the profile`;
    return { action: "blocked", detail };
  }
  if (absent) return { action: "remove", detail: have.version, replaces: true };
  if (!fits && !allowDowngrade && isNewer(have.version, version)) {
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
  ownHolds: readonly string[],
): PackageChange[] {
  const changes: PackageChange[] = ownHolds
    .filter((name) => !entryOf(wanted, name)?.version)
    .map((name) => ({ action: "unhold", name, detail: "no longer pinned" }));
  for (const [name, declared] of sortedEntries(wanted)) {
    const change = diffPackage(name, declared, installed.get(name), ownHolds.includes(name));
    if (change) changes.push({ ...change, name });
  }
  return changes;
}

/** Runs the package manager so that what follows from it is done even if the agent dies meanwhile. */
export function changeVersions(
  notes: Notes,
  state: HostProfileSpec,
  replaced: readonly string[],
  work: () => Promise<void>,
): Promise<void> {
  const restarts = replaced.flatMap((name) => entryOf(state.packages, name)?.restart ?? []);
  const checked = Object.entries(state.files).flatMap(([path, file]) => (checkOf(file).length > 0 ? path : []));
  return notes.owing("pendingChecks", replaced.length > 0 ? checked : [], () =>
    notes.owing("pendingRestarts", restarts, async () => {
      await notes.change(() => ({ installing: true }));
      await work().finally(() => notes.change(() => ({ installing: false })));
    }),
  );
}

export function packagesDriver({ packages: manager, notes }: PackageSystem): Driver {
  async function hold(name: string): Promise<void> {
    await notes.add("heldPackages", [name]);
    await manager.setHold(name, true);
  }

  function finishStep({ proxyEnvironment }: Goal): Step {
    async function apply(): Promise<void> {
      // A declared package that stays broken is reported by its own step.
      await manager.finish(proxyEnvironment).catch((error: unknown) => {
        if (error instanceof WaitError) throw error;
      });
      await notes.change(() => ({ installing: false }));
    }
    return { action: "finish", target: "*", detail: "an interrupted run", quiet: true, apply };
  }

  function stepsFor(
    changes: readonly PackageChange[],
    installed: ReadonlyMap<string, InstalledPackage>,
    goal: Goal,
  ): Step[] {
    const { state, proxyEnvironment } = goal;
    const versionOf = (name: string): string => entryOf(state.packages, name)?.version ?? "";
    const install = together("install", (names) => {
      const replaced = changes.flatMap(({ name, replaces }) => (replaces && names.includes(name) ? name : []));
      const requests = names.map((name) => ({ name, version: versionOf(name) }));
      return changeVersions(notes, state, replaced, () => manager.install(requests, proxyEnvironment));
    });
    const actions: Record<Exclude<PackageChange["action"], "blocked">, (name: string) => Step["apply"]> = {
      unhold: (name) => async () => {
        if (installed.get(name)?.held) await manager.setHold(name, false);
        await notes.remove("heldPackages", [name]);
      },
      // Removals come before installs, to make room for packages that conflict with them.
      remove: together("remove", (names) => changeVersions(notes, state, [], () => manager.remove(names))),
      install: (name) => async (going) => {
        await install(name)(going);
        if (versionOf(name) !== "") await hold(name);
      },
      hold: (name) => () => hold(name),
    };
    return Object.entries(actions).flatMap(([action, act]) =>
      changes
        .filter((change) => change.action === action)
        .map(({ name, detail, replaces }): Step => {
          const declaration = (of: HostProfileSpec): unknown => entryOf(of.packages, name);
          const disruption = !replaces ? undefined : isNodeCritical(name) ? "each-time" : declaration;
          return { action, target: name, detail, disruption, apply: act(name) };
        }),
    );
  }

  return {
    area: "package",
    async plan(goal): Promise<DriverPlan> {
      const { packages } = goal.state;
      const { heldPackages, installing } = notes.values;
      const steps = installing ? [finishStep(goal)] : [];
      if (Object.keys(packages).length + heldPackages.length === 0) return { steps };
      const installed = await manager.installed();
      const changes = diffPackages(packages, installed, heldPackages);
      return {
        steps: [...steps, ...stepsFor(changes, installed, goal)],
        blocked: changes.flatMap(({ action, name, detail }) =>
          action === "blocked" ? { target: name, message: detail } : [],
        ),
        observed: {
          versions: new Map(Object.keys(packages).map((name) => [name, installed.get(name)?.version ?? ""])),
        },
        watched: [...manager.databasePaths],
      };
    },
  };
}
