import { type HostProfileSpec, Presence, UpdateScope, type Updates } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { digestOf } from "../../../../../libs/base/digest.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { listSome } from "../../../../../libs/base/text.js";
import { openingOf } from "../../../../../libs/model/profile/window.js";
import {
  type Blocked,
  type Driver,
  type DriverPlan,
  type Goal,
  type PlannedChange,
  type Step,
  sharedAction,
} from "../driver.js";
import type { FileStore } from "../host/file-store.js";
import type { Installed } from "../host/installed-packages.js";
import type { Kernel } from "../host/kernel.js";
import { declaredPackages, withoutArchitecture } from "../host/package-names.js";
import { matchesAny } from "./name-patterns.js";
import type { Limits, Request } from "./objections.js";
import type { PackageSystem } from "./package-run.js";
import { PackageRun } from "./package-run.js";
import { rivalUpdaterFinder } from "./rival-updaters.js";
import { RefusalError, solve } from "./solve.js";
import { type StaleServiceSystem, unitsAwaitingReboot } from "./stale-services.js";

const CHECK_EVERY_MS = 6 * 3_600_000;
const REBOOT_MARKER = "/run/reboot-required";
/** What no restart of a service puts to use. Not every system leaves the marker for these. */
const NEEDS_REBOOT =
  /^(linux-image-.*|kernel(-core)?|libc6|glibc|systemd|dbus|.*-microcode|microcode_ctl|linux-firmware)$/;

const LATER_RESTARTS: PlannedChange = {
  action: "restart",
  target: "*",
  detail: "the services that use a replaced file",
};

/** `warnings` name the updates that a pin, a hold or the like keeps back. */
type Upgrades = Required<Omit<Limits, "installed">> & Readonly<{ requests: Request[]; warnings: string[] }>;

export function updatesDriver(
  system: PackageSystem & StaleServiceSystem & Readonly<{ kernel: Kernel; files: FileStore }>,
): Driver {
  const { packages: manager, notes, kernel, files } = system;
  const findRivals = rivalUpdaterFinder(system);
  /** Working out the upgrades takes seconds, so it is done again only when what they follow from has changed. */
  let known: Readonly<{ basis: string; upgrades: Upgrades }> | undefined;

  /** Without these, a host whose repositories publish no errata would look up to date and never get a fix. */
  async function errataWarnings(isLeftOut: (name: string) => boolean): Promise<string[]> {
    const bySource = (await manager.upgradesWithoutErrata?.()) ?? new Map<string, string[]>();
    return [...bySource].flatMap(([source, upgrades]) => {
      const names = [...new Set(upgrades)].filter((name) => !isLeftOut(name));
      if (names.length === 0) return [];
      return (
        `the repository ${source} publishes no errata, so its updates of ${listSome(names)} are not known as ` +
        "security fixes and are not installed; set updates.scope to all, or exclude them"
      );
    });
  }

  async function findUpgrades(
    { scope, exclude }: Updates,
    state: HostProfileSpec,
    installed: Installed,
  ): Promise<Upgrades> {
    const resolved = await manager.resolve(Object.keys(state.packages), installed);
    const { wanted } = declaredPackages(state.packages, resolved, installed);
    // The agent's own package would restart the agent in the middle of the run.
    const excluded = [...installed.keys()].filter((name) =>
      matchesAny(withoutArchitecture(name), [...exclude, "oakum-agent"]),
    );
    const stays = (name: string): boolean => {
      const entry = entryOf(wanted, name);
      const isDeclaredOtherwise = Boolean(entry?.version) || entry?.state === Presence.ABSENT;
      return isDeclaredOtherwise || excluded.includes(name) || installed.get(name)?.held === true;
    };
    const offered = (await manager.upgrades(scope)).filter(({ name }) => !stays(name));
    const all = offered.map(({ name, version }): Request => ({ action: "upgrade", name, version }));

    const { refused } = await solve(manager, all, { wanted, installed, excluded });
    const keptBack = all.filter((request) => refused.get(request) instanceof RefusalError);
    const unrated = scope === UpdateScope.ALL ? [] : await errataWarnings(stays);
    return {
      requests: all.filter((request) => !keptBack.includes(request)),
      wanted,
      excluded,
      warnings: [
        ...keptBack.map((each) => `the update of ${each.name} is kept back: ${messageOf(refused.get(each))}`),
        ...unrated,
      ],
    };
  }

  /** A package whose script has failed has its new version, so no later plan has a step that could fail for it. */
  function noteFailure(name: string, error: unknown): Promise<void> {
    return notes.change(({ failedUpdates }) => ({ failedUpdates: { ...failedUpdates, [name]: messageOf(error) } }));
  }

  async function planFailedUpdates(): Promise<Readonly<{ steps: Step[]; blocked: Blocked[] }>> {
    const failures = Object.entries(notes.values.failedUpdates ?? {});
    if (failures.length === 0) return { steps: [], blocked: [] };
    const installed = await manager.installed();
    const blocked = failures
      .filter(([name]) => installed.get(name)?.broken)
      .map(([target, cause]) => ({
        target,
        message: `its update is unfinished; mend the cause, and declare it or run dpkg --configure -a. ${cause}`,
      }));
    const apply = (): Promise<void> => notes.change(() => ({ failedUpdates: undefined }));
    const forget: Step = { action: "forget", target: "*", detail: "the failed updates", quiet: true, apply };
    return { steps: blocked.length === 0 ? [forget] : [], blocked };
  }

  async function planUpgrades(updates: Updates, goal: Goal): Promise<DriverPlan> {
    const { state } = goal;
    const installed = await manager.installed();
    const basis = digestOf([
      updates,
      notes.values.updatesCheckedAtMs,
      state.repositories,
      state.packages,
      [...installed],
    ]);
    if (known?.basis !== basis) known = { basis, upgrades: await findUpgrades(updates, state, installed) };
    const { requests, wanted, excluded, warnings } = known.upgrades;

    const run = new PackageRun(system, { goal, wanted, excluded, staleAfter: "programs" });
    const upgradeAll = sharedAction(async () => {
      await run.carryOut(requests);
      const rebootOwedIn = await kernel.bootId();
      const changed = [...run.changes.keys()].map(withoutArchitecture);
      if (changed.some((name) => NEEDS_REBOOT.test(name))) await notes.change(() => ({ rebootOwedIn }));
    });
    const steps = requests.map((request): Step => {
      const detail = `${installed.get(request.name)?.version} → ${request.version}`;
      const apply: Step["apply"] = async (going) => {
        await upgradeAll(going);
        try {
          run.conclude(request);
        } catch (error) {
          if (run.changes.has(request.name)) await noteFailure(request.name, error);
          throw error;
        }
      };
      return { action: "upgrade", target: request.name, detail, disruption: "each-time", apply };
    });
    return { steps, warnings, sideEffects: () => run.otherLines() };
  }

  function refreshStep({ proxyEnvironment }: Goal): Step {
    const apply = (): Promise<void> =>
      manager.refresh(proxyEnvironment).then(() => notes.change(() => ({ updatesCheckedAtMs: Date.now() })));
    return { action: "refresh", target: "*", detail: "the package lists", quiet: true, apply };
  }

  return {
    area: "update",
    async plan(goal): Promise<DriverPlan> {
      const { updates } = goal.state;
      if (updates === undefined) return { steps: [] };
      const nowMs = Date.now();
      const { fromMs } = updates.window ? openingOf(updates.window, nowMs) : { fromMs: 0 };
      const needsReboot =
        notes.values.rebootOwedIn === (await kernel.bootId()) ||
        (await files.observe(REBOOT_MARKER)).type !== "missing" ||
        (await unitsAwaitingReboot(system)).length > 0;
      const when = updates.reboot
        ? `it comes in the window at ${new Date(fromMs).toISOString()}`
        : "updates.reboot is not set";
      const warnings = needsReboot && (!updates.reboot || fromMs > nowMs) ? [`an update needs a reboot; ${when}`] : [];
      warnings.push(...(await findRivals()));
      const failed = await planFailedUpdates();
      const { blocked } = failed;
      const watched = blocked.length > 0 ? [...manager.databasePaths] : [];
      if (fromMs > nowMs) return { ...failed, warnings, watched };

      const { updatesCheckedAtMs = 0 } = notes.values;
      if (updatesCheckedAtMs < Math.max(fromMs, nowMs - CHECK_EVERY_MS) || updatesCheckedAtMs > nowMs) {
        // The old lists still say what a plan can expect, but nothing is installed by them.
        const upgrades = await planUpgrades(updates, goal).then(
          ({ steps }) => steps,
          () => [],
        );
        const expected = upgrades.length > 0 ? [...upgrades, LATER_RESTARTS] : [];
        return { steps: [refreshStep(goal)], expected, blocked, warnings, watched };
      }
      const upgrades = await planUpgrades(updates, goal);
      const { steps } = upgrades;
      warnings.push(...(upgrades.warnings ?? []));
      const expected = steps.length > 0 ? [LATER_RESTARTS] : [];
      // A kernel whose script has failed may not boot.
      if (steps.length + blocked.length === 0 && needsReboot && updates.reboot) {
        const line = { action: "reboot", target: "*", detail: "an update needs it", disruption: "each-time" } as const;
        steps.push({ ...line, final: true, apply: () => kernel.reboot() });
      }
      return {
        ...upgrades,
        steps: [...failed.steps, ...steps],
        expected,
        blocked,
        warnings,
        watched: [...watched, REBOOT_MARKER],
      };
    },
  };
}
