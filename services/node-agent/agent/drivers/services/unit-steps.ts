import { type HostProfileSpec, ServiceState } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { isNodeCritical } from "../../../../../libs/model/profile/slots.js";
import { type DeclarationSelector, type Disruption, type Goal, type Step, sharedAction } from "../driver.js";
import type { PendingStart } from "../host/notes.js";
import type { UnitAction } from "../host/service-manager.js";
import { hasCrashed, type UnitStatus } from "../host/unit-status.js";
import { hasChecks } from "../probes/probes.js";
import { withEntry } from "../with-entry.js";
import { describeCrashLoop } from "./crash-history.js";
import type { Unit } from "./declared-units.js";
import { diffUnit } from "./diff-unit.js";
import { DEPENDENCY_FAILED, recordStart, type StartNotes, startUnit, stopUnit } from "./unit-actions.js";
import { observeUnit, type UnitSystem } from "./units.js";

function declarationOf({ target, wouldStart }: Unit): DeclarationSelector {
  return (state) => entryOf(state.services, wouldStart ?? target);
}

function disruptionOf(action: UnitAction, unit: Unit): Disruption | undefined {
  if (action === "restart" || action === "interrupt") return "owed";
  if (action !== "stop") return undefined;
  return isNodeCritical(unit.wouldStart ?? unit.status.name) ? "each-time" : declarationOf(unit);
}

function detailOf(action: UnitAction, { wouldStart }: Unit): string {
  if (wouldStart) return `it would start ${wouldStart}`;
  if (action === "interrupt") return "the command that stops it hangs, and its unit has changed";
  return action === "restart" ? "a file or package of its own has changed" : "";
}

function describeRepeatedStart(status: UnitStatus): string {
  return hasCrashed(status)
    ? describeCrashLoop(status.failure)
    : "it does not stay up, or another program keeps stopping it";
}

/** systemd may have forgotten a one-time unit that oakum left to finish. */
function hasFinished({ isIdle, oneTime }: UnitStatus, pending: PendingStart | undefined): boolean {
  return pending !== undefined && !pending.hasFailed && isIdle === true && oneTime !== undefined;
}

async function takeAction(system: UnitSystem, action: UnitAction, unit: Unit, state: HostProfileSpec): Promise<void> {
  const { services, notes } = system;
  const { target, names, pendingRestarts } = unit;
  const { name } = unit.status;
  if (action === "disable" && target !== name) {
    // Disabling a unit removes its aliases, and the profile knows it by one of them.
    await notes.change(({ unitAliases }) => ({ unitAliases: withEntry(unitAliases, target, name) }));
  }
  if (action === "enable" || action === "disable" || action === "interrupt") return services.act(action, name);

  const ownNames = [...names, ...pendingRestarts];
  const restartsUnit = (path: string): boolean =>
    ownNames.some((own) => entryOf(state.files, path)?.restart.includes(own));
  const uncheckedFile = notes.values.pendingChecks.find(restartsUnit);
  if (action === "restart" && uncheckedFile)
    throw new Error(`it is left running, as ${uncheckedFile} has not passed its check`);

  if (action === "stop") await stopUnit(system, name);
  else await startUnit(system, name, action);
  await notes.remove("pendingRestarts", pendingRestarts);
  await notes.remove("pendingReloads", ownNames);
}

/** Returns what should be noted of the starts of a unit that needs no action, given what is `noted` now. */
function settledNotesOf(
  { wanted, status }: Unit,
  noted: StartNotes,
  pending: PendingStart | undefined,
  bootId: string,
): StartNotes {
  // A unit that oakum has left failed is started again if a later profile names it, even if this one does not.
  const isLeftFailed = noted.pending?.bootId === bootId && hasCrashed(status) && wanted !== ServiceState.STOPPED;
  const keptStart = isLeftFailed ? noted.pending : undefined;

  const hasRun = hasFinished(status, pending) || (status.oneTime?.hasRun && wanted === ServiceState.RUNNING);
  if (hasRun) return { pending: keptStart, ranIn: bootId };

  // A unit that was skipped and now runs has to be started again if it stops.
  const runsAsDaemon = status.run !== undefined && status.oneTime === undefined;
  return { pending: keptStart, ranIn: runsAsDaemon ? undefined : noted.ranIn };
}

/** Brings the notes up to date for a unit that needs no start: no restart is pending any more, and it may have run. */
function settleSteps(system: UnitSystem, unit: Unit, pending: PendingStart | undefined, bootId: string): Step[] {
  const { notes } = system;
  const { target, status, pendingRestarts } = unit;
  const { ranOnceIn = {}, pendingStarts = {} } = notes.values;
  const noted = { pending: entryOf(pendingStarts, status.name), ranIn: entryOf(ranOnceIn, status.name) };
  const settled = settledNotesOf(unit, noted, pending, bootId);

  const isAwaited = pending !== undefined && status.transition !== undefined;
  const isNoted = settled.ranIn === noted.ranIn && settled.pending === noted.pending;
  if (isAwaited || (isNoted && pendingRestarts.length === 0)) return [];

  async function apply(): Promise<void> {
    // A start that systemd has called off leaves the unit as inactive as one that has done its work.
    if (pending && status.isIdle && (await system.services.lackedDependency?.(status.name, pending.begunAtMs))) {
      return recordStart(notes, status.name, { pending: { ...pending, failure: DEPENDENCY_FAILED, hasFailed: true } });
    }
    await recordStart(notes, status.name, settled);
    await notes.remove("pendingRestarts", pendingRestarts);
  }
  return [{ action: "settle", target, detail: "", quiet: true, apply }];
}

/** Only a start shows whether the conditions of a skipped unit are met by now. */
export function retrySkippedStep(system: UnitSystem, { target, status }: Unit): Step {
  let hasStarted = false;
  async function apply(): Promise<void> {
    await startUnit(system, status.name, "start");
    hasStarted = !(await observeUnit(system, status.name)).skipped;
  }
  return { action: "start", target, detail: "", quiet: true, hasChanged: () => hasStarted, apply };
}

/** Returns the steps for one unit. `pending` is the start that oakum has begun in this boot, if any. */
export function unitSteps(
  system: UnitSystem,
  unit: Unit,
  goal: Goal,
  { pending, bootId }: Readonly<{ pending: PendingStart | undefined; bootId: string }>,
): Step[] {
  const { state } = goal;
  const { target, wanted, status, pendingRestarts } = unit;
  const isOutdated = status.transition?.changedFiles.some((path) => Object.hasOwn(state.files, path)) ?? false;
  const seen = hasFinished(status, pending) ? { ...status, oneTime: { hasRun: true } } : status;
  const hasFailed = pending !== undefined && (pending.hasFailed || hasCrashed(status)) && !status.skipped;
  const actions = diffUnit(wanted, seen, pendingRestarts.length > 0, {
    isBegun: pending !== undefined,
    hasFailed,
    isOutdated,
  });

  const enable = sharedAction(() => takeAction(system, "enable", unit, state));
  async function apply(action: UnitAction, allowed: readonly Step[]): Promise<void> {
    if (action === "enable") return enable(allowed);
    // When a running unit gains an alias that other units name, as ssh does with sshd, systemd 257 loses its process.
    // So it is enabled before it starts. If that fails, its own step says so.
    const isEnabledToo = allowed.some((step) => step.action === "enable" && step.target === target);
    if (action === "start" && isEnabledToo) await enable(allowed).catch(() => undefined);
    await takeAction(system, action, unit, state);
  }

  const steps = actions.map((action): Step => {
    const disruption = disruptionOf(action, unit);
    return {
      action,
      target,
      detail: detailOf(action, unit),
      disruption,
      // A new service waits for the same permit as its files do.
      waves: disruption === undefined && hasChecks(goal) ? declarationOf(unit) : undefined,
      whenRepeated: action === "start" ? describeRepeatedStart(status) : undefined,
      apply: (allowed) => apply(action, allowed),
    };
  });

  const isActedOn = actions.some((action) => action !== "enable" && action !== "disable");
  // A unit that is stopping for a restart reads its new files when it comes up, but one that only stops does not.
  const mayStillNeedRestart = pendingRestarts.length > 0 && status.transition !== undefined;
  return isActedOn || mayStillNeedRestart ? steps : [...steps, ...settleSteps(system, unit, pending, bootId)];
}
