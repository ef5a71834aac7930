import { type HostProfileSpec, ServiceState } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { isNodeCritical } from "../../../../../libs/model/profile/slots.js";
import { type Disruption, type Goal, type Step, sharedAction } from "../driver.js";
import type { PendingStart } from "../host/notes.js";
import type { UnitAction } from "../host/service-manager.js";
import { hasCrashed, type UnitStatus } from "../host/unit-status.js";
import { hasChecks } from "../probes/probes.js";
import { withEntry } from "../with-entry.js";
import { describeCrashLoop } from "./crash-history.js";
import type { Unit } from "./declared-units.js";
import { diffUnit } from "./diff-unit.js";
import { DEPENDENCY_FAILED, noteStart, startUnit, stopUnit } from "./unit-actions.js";
import { observeUnit, type UnitSystem } from "./units.js";

function declarationOf({ target, wouldStart }: Unit): (state: HostProfileSpec) => unknown {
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

function describeRelapse(status: UnitStatus): string {
  return hasCrashed(status)
    ? describeCrashLoop(status.failure)
    : "it does not stay up, or another program keeps stopping it";
}

/** systemd may have forgotten a one-time unit that oakum left to finish. */
function hasFinished({ isIdle, oneTime }: UnitStatus, pending: PendingStart | undefined): boolean {
  return pending !== undefined && !pending.hasFailed && isIdle === true && oneTime !== undefined;
}

async function take(system: UnitSystem, action: UnitAction, unit: Unit, state: HostProfileSpec): Promise<void> {
  const { services, notes } = system;
  const { target, names, owed } = unit;
  const { name } = unit.status;
  if (action === "disable" && target !== name)
    await notes.change(({ unitAliases }) => ({ unitAliases: withEntry(unitAliases, target, name) }));
  if (action === "enable" || action === "disable" || action === "interrupt") return services.act(action, name);

  const restarts = (path: string): boolean =>
    [...names, ...owed].some((each) => entryOf(state.files, path)?.restart.includes(each));
  const refused = notes.values.pendingChecks.find(restarts);
  if (action === "restart" && refused) throw new Error(`it is left running, as ${refused} has not passed its check`);
  await (action === "stop" ? stopUnit(system, name) : startUnit(system, name, action));
  await notes.remove("pendingRestarts", owed);
}

/** Brings the notes up to date for a unit that needs no start: nothing is owed any more, and it may have had its run. */
function settleSteps(system: UnitSystem, unit: Unit, pending: PendingStart | undefined, bootId: string): Step[] {
  const { notes } = system;
  const { target, wanted, status, owed } = unit;
  const { ranOnceIn = {}, pendingStarts = {} } = notes.values;
  const notedRun = entryOf(ranOnceIn, status.name);
  const hasRun = hasFinished(status, pending) || (status.oneTime?.hasRun && wanted === ServiceState.RUNNING);
  // A unit that was skipped and now runs has to be started again if it stops.
  const isNoteOutdated = notedRun !== undefined && status.run !== undefined && status.oneTime === undefined;
  const ranIn = hasRun ? bootId : isNoteOutdated ? undefined : notedRun;
  const isAwaited = pending !== undefined && status.transition !== undefined;
  // A unit that oakum has left failed is started again if a later profile names it, even if this one does not.
  const noted = entryOf(pendingStarts, status.name);
  const kept = noted?.bootId === bootId && hasCrashed(status) && wanted !== ServiceState.STOPPED ? noted : undefined;
  const isNoted = ranIn === notedRun && kept === noted;
  if (isAwaited || (isNoted && owed.length === 0)) return [];

  async function apply(): Promise<void> {
    // A start that systemd has called off leaves the unit as inactive as one that has done its work.
    if (pending && status.isIdle && (await system.services.lackedDependency?.(status.name, pending.begunAtMs)))
      return noteStart(notes, status.name, { pending: { ...pending, failure: DEPENDENCY_FAILED, hasFailed: true } });
    await noteStart(notes, status.name, { pending: kept, ranIn });
    await notes.remove("pendingRestarts", owed);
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

export function unitSteps(
  system: UnitSystem,
  unit: Unit,
  goal: Goal,
  { pending, bootId }: Readonly<{ pending: PendingStart | undefined; bootId: string }>,
): Step[] {
  const { state } = goal;
  const { target, wanted, status, owed } = unit;
  const isOutdated = status.transition?.changedFiles.some((path) => Object.hasOwn(state.files, path)) ?? false;
  const seen = hasFinished(status, pending) ? { ...status, oneTime: { hasRun: true } } : status;
  const hasFailed = pending !== undefined && (pending.hasFailed || hasCrashed(status)) && !status.skipped;
  const actions = diffUnit(wanted, seen, owed.length > 0, { isBegun: pending !== undefined, hasFailed, isOutdated });

  const enable = sharedAction(() => take(system, "enable", unit, state));
  async function apply(action: UnitAction, going: readonly Step[]): Promise<void> {
    if (action === "enable") return enable(going);
    // When a running unit gains an alias that other units name, as ssh does with sshd, systemd 257 loses its process.
    // So it is enabled before it starts. If that fails, its own step says so.
    const isEnabledToo = going.some((step) => step.action === "enable" && step.target === target);
    if (action === "start" && isEnabledToo) await enable(going).catch(() => undefined);
    await take(system, action, unit, state);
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
      whenRepeated: action === "start" ? describeRelapse(status) : undefined,
      apply: (going) => apply(action, going),
    };
  });
  const isActedOn = actions.some((action) => action !== "enable" && action !== "disable");
  // A unit that is stopping for a restart reads its new files when it comes up, but one that only stops does not.
  const staysOwed = owed.length > 0 && status.transition !== undefined;
  return isActedOn || staysOwed ? steps : [...steps, ...settleSteps(system, unit, pending, bootId)];
}
