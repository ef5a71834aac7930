// The driver that installs updates in a host's maintenance window, and reboots the host if they need it.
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
import type { ChangeRequest, TransactionLimits } from "./objections.js";
import { PackageRun, type PackageSystem } from "./package-run.js";
import { rivalUpdaterFinder } from "./rival-updaters.js";
import { RefusalError, solve } from "./solve.js";
import { type StaleServiceSystem, unitsAwaitingReboot } from "./stale-services.js";

const CHECK_EVERY_MS = 6 * 3_600_000;
const REBOOT_MARKER = "/run/reboot-required";
/** Updates of these packages take effect only after a reboot. Not every system leaves the marker for them. */
const NEEDS_REBOOT =
  /^(linux-image-.*|kernel(-core)?|libc6|glibc|systemd|dbus|.*-microcode|microcode_ctl|linux-firmware)$/;

const LATER_RESTARTS: PlannedChange = {
  action: "restart",
  target: "*",
  detail: "the services that use a replaced file",
};

/** The updates to install, and their limits. `warnings` name the updates that a pin, a hold or the like keeps back. */
type Upgrades = Required<Omit<TransactionLimits, "installed">> &
  Readonly<{ requests: ChangeRequest[]; warnings: string[] }>;

/** Explains why a reboot that is needed does not happen now. `opensAtMs` is the start of the current or next window. */
function rebootWarnings({ reboot }: Updates, opensAtMs: number, nowMs: number): string[] {
  if (!reboot) return ["an update needs a reboot; updates.reboot is not set"];
  if (opensAtMs <= nowMs) return [];
  return [`an update needs a reboot; it comes in the window at ${new Date(opensAtMs).toISOString()}`];
}

/** Whether the package lists must be fetched first. A time in the future means that the clock has been set back. */
function areListsOutdated(checkedAtMs: number, opensAtMs: number, nowMs: number): boolean {
  return checkedAtMs < Math.max(opensAtMs, nowMs - CHECK_EVERY_MS) || checkedAtMs > nowMs;
}

export function updatesDriver(
  system: PackageSystem & StaleServiceSystem & Readonly<{ kernel: Kernel; files: FileStore }>,
): Driver {
  const { packages: manager, notes, kernel, files } = system;
  const findRivals = rivalUpdaterFinder(system);
  /** Working out the upgrades takes seconds, so they are cached until `basis`, a digest of their inputs, changes. */
  let known: Readonly<{ basis: string; upgrades: Upgrades }> | undefined;

  /** Without these warnings, a host whose repositories publish no errata would look up to date and never get a fix. */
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
    const isLeftAlone = (name: string): boolean => {
      const entry = entryOf(wanted, name);
      const isDeclaredOtherwise = Boolean(entry?.version) || entry?.state === Presence.ABSENT;
      return isDeclaredOtherwise || excluded.includes(name) || installed.get(name)?.held === true;
    };
    const offered = (await manager.upgrades(scope)).filter(({ name }) => !isLeftAlone(name));
    const all = offered.map(({ name, version }): ChangeRequest => ({ action: "upgrade", name, version }));

    const { refused } = await solve(manager, all, { wanted, installed, excluded });
    const keptBack = all.filter((request) => refused.get(request) instanceof RefusalError);
    const unrated = scope === UpdateScope.ALL ? [] : await errataWarnings(isLeftAlone);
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

  /**
   * A package whose script has failed already has its new version, so no later plan would report it without this note.
   */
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
        message: `its update is unfinished; fix the cause, and declare it or run dpkg --configure -a. ${cause}`,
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
    async function apply(): Promise<void> {
      await manager.refresh(proxyEnvironment);
      await notes.change(() => ({ updatesCheckedAtMs: Date.now() }));
    }
    return { action: "refresh", target: "*", detail: "the package lists", quiet: true, apply };
  }

  function rebootStep(): Step {
    const line: PlannedChange = {
      action: "reboot",
      target: "*",
      detail: "an update needs it",
      disruption: "each-time",
    };
    return { ...line, final: true, apply: () => kernel.reboot() };
  }

  async function isRebootNeeded(): Promise<boolean> {
    if (notes.values.rebootOwedIn === (await kernel.bootId())) return true;
    if ((await files.observe(REBOOT_MARKER)).type !== "missing") return true;
    return (await unitsAwaitingReboot(system)).length > 0;
  }

  /** Outdated lists still show what a plan can expect, although nothing is installed from them. */
  async function previewUpgrades(updates: Updates, goal: Goal): Promise<PlannedChange[]> {
    const steps = await planUpgrades(updates, goal).then(
      (plan) => plan.steps,
      () => [],
    );
    return steps.length > 0 ? [...steps, LATER_RESTARTS] : [];
  }

  /** The reboot is planned only once no upgrade is left. */
  async function planUpgradesThenReboot(
    updates: Updates,
    goal: Goal,
    { wantsReboot }: Readonly<{ wantsReboot: boolean }>,
  ): Promise<DriverPlan> {
    const upgrades = await planUpgrades(updates, goal);
    if (upgrades.steps.length > 0) return { ...upgrades, expected: [LATER_RESTARTS] };
    return { ...upgrades, steps: wantsReboot ? [rebootStep()] : [], expected: [] };
  }

  async function plan(updates: Updates, goal: Goal): Promise<DriverPlan> {
    const nowMs = Date.now();
    const opensAtMs = updates.window ? openingOf(updates.window, nowMs).fromMs : 0;
    const needsReboot = await isRebootNeeded();
    const warnings = needsReboot ? rebootWarnings(updates, opensAtMs, nowMs) : [];
    warnings.push(...(await findRivals()));

    const failed = await planFailedUpdates();
    const { blocked } = failed;
    const watched = blocked.length > 0 ? [...manager.databasePaths] : [];
    if (opensAtMs > nowMs) return { ...failed, warnings, watched };

    if (areListsOutdated(notes.values.updatesCheckedAtMs ?? 0, opensAtMs, nowMs)) {
      const expected = await previewUpgrades(updates, goal);
      return { steps: [refreshStep(goal)], expected, blocked, warnings, watched };
    }

    // The host is not rebooted while an update is blocked, as a kernel whose script has failed may not boot.
    const wantsReboot = needsReboot && updates.reboot && blocked.length === 0;
    const work = await planUpgradesThenReboot(updates, goal, { wantsReboot });
    return {
      ...work,
      steps: [...failed.steps, ...work.steps],
      blocked,
      warnings: [...warnings, ...(work.warnings ?? [])],
      watched: [...watched, REBOOT_MARKER],
    };
  }

  return {
    area: "update",
    async plan(goal): Promise<DriverPlan> {
      const { updates } = goal.state;
      return updates === undefined ? { steps: [] } : plan(updates, goal);
    },
  };
}
