import { type HostProfileSpec, type Package, Presence } from "../../../../libs/api/index.js";
import { entryOf } from "../../../../libs/api/labels.js";
import { sortedEntries } from "../../../../libs/base/order.js";
import { listSome } from "../../../../libs/base/text.js";
import { isNodeCritical } from "../../../../libs/profiles/slots.js";
import { type Driver, type DriverPlan, type Goal, type Line, type Step, together, WaitError } from "../driver.js";
import { checkOf } from "../files/files.js";
import type { Notes, NoteValues } from "../notes.js";
import type { InstallApproval, InstalledPackage, PackageManager } from "./manager.js";
import { requirePlanned, type SideEffects, sideEffectsOf } from "./side-effects.js";
import { isNewer, satisfies } from "./versions.js";

export type PackageSystem = Readonly<{ packages: PackageManager; notes: Notes }>;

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
  const changes: PackageChange[] = own.heldPackages
    .filter((name) => !entryOf(wanted, name)?.version)
    .map((name) => ({ action: "unhold", name, detail: "no longer pinned" }));
  for (const [name, declared] of sortedEntries(wanted)) {
    const change = diffPackage(name, declared, installed.get(name), own);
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
      await notes.change(({ replacedFiles }) => ({
        installing: true,
        replacedFiles: replacedFiles ?? (replaced.length > 0 ? "libraries" : undefined),
      }));
      await work().finally(() => notes.change(() => ({ installing: false })));
    }),
  );
}

function lineOf({ action, name, detail, replaces }: PackageChange, sideEffects: SideEffects): Line {
  const declaration = (state: HostProfileSpec): unknown => entryOf(state.packages, name);
  const line = { action, target: name, detail };
  if (replaces) return { ...line, disruption: isNodeCritical(name) ? "each-time" : declaration };

  const upgraded = action === "install" ? sideEffects.get(name) : undefined;
  if (upgraded === undefined) return line;
  return {
    ...line,
    detail: [detail, `it also upgrades ${listSome(upgraded)}`].filter(Boolean).join("; "),
    ...(upgraded.some(isNodeCritical) ? { disruption: "each-time" } : { waves: declaration }),
  };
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
    sideEffects: SideEffects,
    goal: Goal,
  ): Step[] {
    const { state, proxyEnvironment } = goal;
    const versionOf = (name: string): string => entryOf(state.packages, name)?.version ?? "";
    const install = together("install", (names) => {
      const replaced = changes.flatMap(({ name, replaces }) => (replaces && names.includes(name) ? name : []));
      const planned = names.flatMap((name) => sideEffects.get(name) ?? []);
      const requests = names.map((name) => ({ name, version: versionOf(name) }));
      // The permit for a change of version covers whatever comes with it.
      const approve: InstallApproval | undefined =
        replaced.length > 0 ? undefined : (upgraded) => requirePlanned(upgraded, planned);
      return changeVersions(notes, state, [...replaced, ...planned], () =>
        manager.install(requests, proxyEnvironment, approve),
      );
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
        if (versionOf(name) === "") return;
        await notes.change(({ installedPins }) => ({ installedPins: { ...installedPins, [name]: versionOf(name) } }));
        await hold(name);
      },
      hold: (name) => () => hold(name),
    };
    return Object.entries(actions).flatMap(([action, act]) =>
      changes
        .filter((change) => change.action === action)
        .map((change): Step => ({ ...lineOf(change, sideEffects), apply: act(change.name) })),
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
      const changes = diffPackages(packages, installed, notes.values);
      const additions = changes
        .filter(({ action, replaces }) => action === "install" && !replaces)
        .map(({ name }) => ({ name, version: entryOf(packages, name)?.version ?? "" }));
      const sideEffects = await sideEffectsOf(manager, additions);
      return {
        steps: [...steps, ...stepsFor(changes, installed, sideEffects, goal)],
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
