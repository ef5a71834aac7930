// The driver that installs, removes and pins a host's declared packages.
import { type HostProfileSpec, Package, Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { listSome } from "../../../../../libs/base/text.js";
import { isNodeCritical } from "../../../../../libs/model/profile/slots.js";
import {
  type Driver,
  type DriverPlan,
  type Goal,
  type PlannedChange,
  type Step,
  sharedAction,
  WaitError,
} from "../driver.js";
import type { Installed } from "../host/installed-packages.js";
import type { PackageManager } from "../host/package-manager.js";
import { type DeclaredPackages, declaredPackages, installedUnder } from "../host/package-names.js";
import type { Effect } from "../host/package-transaction.js";
import { diffPackages, type PackageChange } from "./diff-packages.js";
import type { ChangeRequest } from "./objections.js";
import { changesBetween, lineOfEffect, PackageRun, type PackageSystem } from "./package-run.js";
import { describeSideEffects, requirePlanned, sideEffectsOf } from "./side-effects.js";
import { RefusalError, solve } from "./solve.js";

/** Builds a step's line, which asks for the permit that the change itself needs, or that its side effects need. */
function lineOf(change: PackageChange, sideEffects: readonly Effect[], { spelling }: DeclaredPackages): PlannedChange {
  const { action, name, replaces } = change;
  const target = spelling.get(name) ?? name;
  const detail = [change.detail, describeSideEffects(sideEffects)].filter(Boolean).join("; ");
  const line = { action, target, detail };
  const others = sideEffects.map((effect) => effect.name);
  const affected = replaces ? [name, ...others] : others;
  if (affected.some(isNodeCritical)) return { ...line, disruption: "each-time" };

  const removed = sideEffects.filter(({ to }) => to === "").map((effect) => spelling.get(effect.name) ?? effect.name);
  const declaration = (state: HostProfileSpec): unknown =>
    [target, ...removed].map((each) => entryOf(state.packages, each));
  if (replaces || removed.length > 0) return { ...line, disruption: declaration };
  return others.length > 0 ? { ...line, waves: declaration } : line;
}

/** Unfinished packages that no profile names stop nothing, but the package manager complains of them in every run. */
function unfinishedWarnings(installed: Installed, { spelling }: DeclaredPackages): string[] {
  const names = [...installed.keys()].filter((name) => installed.get(name)?.broken && !spelling.has(name));
  if (names.length === 0) return [];
  return [`the installation of ${listSome(names)} is unfinished; declare it present to finish it, or absent`];
}

/** Adds the plugin that dnf 4 needs for holds if any package is pinned. A profile's own entry for that package wins. */
function withPackageForHolds(
  packages: HostProfileSpec["packages"],
  manager: PackageManager,
): HostProfileSpec["packages"] {
  const hasPins = Object.values(packages).some(({ version }) => version !== "");
  const needed = hasPins ? manager.packageForHolds?.() : undefined;
  return needed === undefined ? packages : { [needed]: Package.fromPartial({ state: Presence.PRESENT }), ...packages };
}

async function hold({ packages: manager, notes }: PackageSystem, name: string): Promise<void> {
  await notes.add("heldPackages", [name]);
  await manager.setHold(name, true);
}

async function unhold({ packages: manager, notes }: PackageSystem, name: string): Promise<void> {
  const installed = await manager.installed();
  if (installed.get(name)?.held) await manager.setHold(name, false);
  await notes.remove("heldPackages", [name]);
}

/** Plans to complete a run of the package manager that the agent's death has interrupted. */
function finishPlan({ packages: manager, notes }: PackageSystem, { proxyEnvironment }: Goal): DriverPlan {
  let changes: Effect[] = [];
  async function apply(): Promise<void> {
    const before = await manager.installed();
    // A declared package that stays broken is reported by its own step.
    await manager.finish(proxyEnvironment).catch((error: unknown) => {
      if (error instanceof WaitError) throw error;
    });
    const after = await manager.installed();
    changes = changesBetween(before, after, [...after.keys()]);
    await notes.change(() => ({ installing: false }));
  }
  return {
    steps: [{ action: "finish", target: "*", detail: "an interrupted run", quiet: true, apply }],
    sideEffects: () => changes.map(lineOfEffect),
  };
}

/** Makes a request for each removal and install. Removals come first, so that `absent` wins where entries conflict. */
function requestsFor(
  changes: readonly PackageChange[],
  { wanted }: DeclaredPackages,
  installed: Installed,
): Map<ChangeRequest, PackageChange> {
  const changeOf = new Map<ChangeRequest, PackageChange>();
  for (const action of ["remove", "install"] as const) {
    for (const change of changes.filter((each) => each.action === action)) {
      const { name } = change;
      const current = installed.get(name);
      // An unfinished package that is held is finished at the version that it has.
      const heldAt = action === "install" && current?.held ? current.version : "";
      changeOf.set({ action, name, version: entryOf(wanted, name)?.version || heldAt }, change);
    }
  }
  return changeOf;
}

/**
 * Plans the installs and removals. Each is a step of its own, and the steps that may go ahead share one transaction.
 */
async function transactionPlan(
  system: PackageSystem,
  changes: readonly PackageChange[],
  declared: DeclaredPackages,
  installed: Installed,
  goal: Goal,
): Promise<DriverPlan> {
  const { packages: manager, notes } = system;
  const { wanted, spelling } = declared;
  const changeOf = requestsFor(changes, declared, installed);
  const requests = [...changeOf.keys()];
  const replaces = (request: ChangeRequest): boolean => changeOf.get(request)?.replaces === true;
  const solution = await solve(manager, requests, { wanted, installed });
  const sideEffects = await sideEffectsOf(manager, solution, { wanted, installed }, replaces);

  // Fresh package lists may help a refused install, but not a refused removal, so that need not ask for a permit.
  if (requests.every(({ action }) => action === "remove") && solution.accepted.length === 0) {
    const blocked = [...solution.refused].map(([{ name }, error]) => ({
      target: spelling.get(name) ?? name,
      message: messageOf(error),
    }));
    return { steps: [], blocked };
  }

  const run = new PackageRun(system, {
    goal,
    wanted,
    staleAfter: "libraries",
    checkPermit: (effects, going) => requirePlanned(effects, going, sideEffects, replaces),
  });
  const requestOf = new Map<Step, ChangeRequest>();
  const carryOut = sharedAction((going) => {
    const permitted = going.flatMap((step) => requestOf.get(step) ?? []);
    return run.carryOut(permitted, requests);
  });

  const refusals: PlannedChange[] = [];
  for (const [request, change] of changeOf) {
    const apply: Step["apply"] = async (going) => {
      await carryOut(going);
      run.conclude(request);
      if (request.action === "remove") await notes.remove("heldPackages", [request.name]);
      else if (entryOf(wanted, request.name)?.version) await hold(system, request.name);
    };
    const line = lineOf(change, sideEffects.get(request) ?? [], declared);
    requestOf.set({ ...line, apply }, request);
    const refusal = solution.refused.get(request);
    if (refusal instanceof RefusalError)
      refusals.push({ action: "blocked", target: line.target, detail: refusal.message });
  }

  const isDependency = ({ name, from }: Effect): boolean => from === "" && !spelling.has(name);
  return {
    steps: [...requestOf.keys()],
    expected: [...solution.effects.filter(isDependency).map(lineOfEffect), ...refusals],
    sideEffects: () => run.otherLines(),
  };
}

export function packagesDriver(system: PackageSystem): Driver {
  const { packages: manager, notes } = system;
  return {
    area: "package",
    async plan(goal): Promise<DriverPlan> {
      const packages = withPackageForHolds(goal.state.packages, manager);
      const names = Object.keys(packages);
      const finishing = notes.values.installing ? finishPlan(system, goal) : { steps: [] };
      if (names.length + notes.values.heldPackages.length === 0) return finishing;

      const installed = await manager.installed();
      const declared = declaredPackages(packages, await manager.resolve(names, installed), installed);
      const changes = diffPackages(declared.wanted, installed, notes.values);
      const withAction = (action: PackageChange["action"]): PackageChange[] =>
        changes.filter((change) => change.action === action);
      const stepsOf = (action: PackageChange["action"], act: typeof hold): Step[] =>
        withAction(action).map((change) => ({
          ...lineOf(change, [], declared),
          apply: () => act(system, change.name),
        }));
      const transaction = await transactionPlan(system, changes, declared, installed, goal);

      const blocked = withAction("blocked").map(({ name, detail }) => ({
        target: declared.spelling.get(name) ?? name,
        message: detail,
      }));
      const found = await installedUnder(manager, names, installed);
      return {
        // Holds that have ended are lifted first, so that they do not stand in the way of the transaction.
        steps: [...finishing.steps, ...stepsOf("unhold", unhold), ...transaction.steps, ...stepsOf("hold", hold)],
        blocked: [...declared.blocked, ...blocked, ...(transaction.blocked ?? [])],
        missing: names.filter((name) => !found.has(name) && packages[name]?.state !== Presence.ABSENT),
        expected: transaction.expected ?? [],
        warnings: [...declared.warnings, ...unfinishedWarnings(installed, declared)],
        sideEffects: () => [finishing, transaction].flatMap((plan) => plan.sideEffects?.() ?? []),
        observed: { versions: new Map(names.map((name) => [name, found.get(name)?.version ?? ""])) },
        watched: [...manager.databasePaths],
      };
    },
  };
}
