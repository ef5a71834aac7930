import { deepEqual } from "fast-equals";
import { type HostProblem, type HostProfileSpec, Presence, ServiceState } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import type { Blocked, Driver, DriverPlan, Goal, HostObservation, Step } from "../driver.js";
import type { FileStore } from "../host/file-store.js";
import type { PendingStart } from "../host/notes.js";
import type { PackageManager } from "../host/package-manager.js";
import { isAtRest, isUp } from "../host/unit-status.js";
import { CrashHistory } from "./crash-history.js";
import { observeDeclaredUnits, restartLists, type Unit } from "./declared-units.js";
import { misnamedRestartSteps } from "./misnamed-restarts.js";
import { areSshdFilesWritten } from "./sshd-ports.js";
import { obstacleOf, problemOfMissing, problemOfSshSocket, problemOfTransition } from "./unit-problems.js";
import { retrySkippedStep, unitSteps } from "./unit-steps.js";
import { watchUnits } from "./unit-watches.js";
import type { UnitSystem } from "./units.js";
import { awaitsPackage, declaredUnitFile } from "./unknown-units.js";

type ServiceSystem = UnitSystem & Readonly<{ packages: PackageManager; files: FileStore }>;

/** `inTransition` has the problem of a unit that is on its way up or down, which is checked again soon. */
type UnitPlan = Readonly<{ steps: Step[]; blocked?: Blocked | undefined; inTransition?: Blocked | undefined }>;

const RECHECK_WAITING_MS = 1_000;
const RECHECK_FAILING_MS = 5_000;
/** No event announces that a unit's conditions have come true. */
const RETRY_SKIPPED_MS = 60_000;

function mustRun({ wanted }: Unit): boolean {
  return wanted === ServiceState.RUNNING;
}

/** Whether a service that should keep running does not, because a condition in its unit is not met. */
function isSkippedDaemon(unit: Unit): boolean {
  return mustRun(unit) && unit.status.skipped === true && unit.status.oneTime === undefined;
}

function recheckInMsFor(awaited: readonly Blocked[]): number | undefined {
  if (awaited.length === 0) return undefined;
  return awaited.some(({ waiting }) => waiting) ? RECHECK_WAITING_MS : RECHECK_FAILING_MS;
}

/** Whether an earlier step, which has failed or waits for a permit, may still bring the unit. */
async function isExpected(system: ServiceSystem, { target }: Unit, state: HostProfileSpec): Promise<boolean> {
  const path = declaredUnitFile(target, state);
  if (path !== undefined && entryOf(state.files, path)?.state !== Presence.ABSENT) return true;
  return awaitsPackage(system, state);
}

function observedOf(units: readonly Unit[], unsteadyUnits: readonly HostProblem[]): HostObservation {
  const isDown = ({ target, status }: Unit): boolean =>
    !(isUp(status) || status.oneTime || status.skipped) ||
    unsteadyUnits.some((problem) => problem.target === target && !problem.waiting);
  return {
    runs: new Map(units.flatMap(({ names, status: { run } }) => (run ? names.map((name) => [name, run]) : []))),
    downUnits: new Set(units.filter((unit) => mustRun(unit) && isDown(unit)).flatMap(({ names }) => names)),
    unsteadyUnits,
  };
}

/**
 * Starts, stops and enables the declared units, and carries out the restarts that files and packages have asked for.
 */
export function servicesDriver(system: ServiceSystem): Driver {
  const { services: manager, notes, kernel } = system;
  const crashes = new CrashHistory();
  /** By unit: when it was last started, which shows whether its conditions skip it. */
  const startedAtMs = new Map<string, number>();
  let lastState: HostProfileSpec | undefined;

  function noticeNewState(state: HostProfileSpec): void {
    if (state === lastState) return;
    // Each new assignment, even of the same state, may come with the permit for what a unit's condition tests for.
    startedAtMs.clear();
    if (!deepEqual(state, lastState)) crashes.forgive();
    lastState = state;
  }

  function findUnsteady(units: readonly Unit[]): HostProblem[] {
    // A unit that is about to get new files starts with a clean record.
    const daemons = units.filter((unit) => mustRun(unit) && !unit.status.oneTime && unit.pendingRestarts.length === 0);
    const watched = daemons.filter(({ status }) => !isAtRest(status));
    const verdicts = crashes.record(new Map(watched.map(({ target, status }) => [target, status])));
    return [...verdicts].map(([target, verdict]) => ({ area: "service", target, ...verdict }));
  }

  /** A start that was begun in an earlier boot, or that the profile no longer asks for, is not awaited. */
  function pendingStartOf({ status, isNamed, wanted }: Unit, bootId: string): PendingStart | undefined {
    const pending = entryOf(notes.values.pendingStarts ?? {}, status.name);
    const isAskedFor = (isNamed || pending?.isForLibraries) && wanted !== ServiceState.STOPPED;
    return pending?.bootId === bootId && isAskedFor ? pending : undefined;
  }

  function retrySteps(unit: Unit): Step[] {
    const triedAtMs = startedAtMs.get(unit.target) ?? Number.NEGATIVE_INFINITY;
    const isDue = performance.now() - triedAtMs >= RETRY_SKIPPED_MS;
    return isSkippedDaemon(unit) && isDue ? [retrySkippedStep(system, unit)] : [];
  }

  function recordingStartTime(step: Step): Step {
    async function apply(allowed: readonly Step[]): Promise<void> {
      await step.apply(allowed);
      startedAtMs.set(step.target, performance.now());
    }
    return step.action === "start" ? { ...step, apply } : step;
  }

  async function problemBeforeSteps(unit: Unit, goal: Goal): Promise<Blocked | undefined> {
    if (!unit.status.missing) return obstacleOf(unit, manager.available());
    const problem = problemOfMissing(unit, goal, new Set([...restartLists(goal.state).values()].flat()));
    return problem && !(await isExpected(system, unit, goal.state)) ? problem : undefined;
  }

  async function planUnit(unit: Unit, goal: Goal, bootId: string): Promise<UnitPlan> {
    const blocked = await problemBeforeSteps(unit, goal);
    if (blocked) return { steps: [], blocked };

    const pending = pendingStartOf(unit, bootId);
    const steps = unitSteps(system, unit, goal, { pending, bootId });
    const isAboutToBeInterrupted = steps.some(({ disruption }) => disruption);
    const inTransition = isAboutToBeInterrupted ? undefined : problemOfTransition(unit, pending, goal);
    if (steps.length > 0) return { steps, inTransition };

    const ignoredPort = problemOfSshSocket(unit, goal);
    const isPortIgnored = ignoredPort && (await areSshdFilesWritten(system, goal.state));
    return { steps: retrySteps(unit), inTransition, blocked: isPortIgnored ? ignoredPort : undefined };
  }

  return {
    area: "service",
    async plan(goal): Promise<DriverPlan> {
      noticeNewState(goal.state);
      const units = await observeDeclaredUnits(system, goal);
      const hasPendingStart = Object.keys(notes.values.pendingStarts ?? {}).length > 0;
      const needsBootId = hasPendingStart || units.some(({ status }) => status.oneTime);
      const bootId = needsBootId ? await kernel.bootId() : "";

      const noteSteps = misnamedRestartSteps(notes, goal.state, units);
      const plans: UnitPlan[] = [];
      for (const unit of units) plans.push(await planUnit(unit, goal, bootId));

      const inTransition = plans.flatMap((plan) => plan.inTransition ?? []);
      const unsteady = findUnsteady(units);
      const observedUnits = units.map(({ status }) => ({ name: status.name, status }));
      return {
        steps: [...noteSteps, ...plans.flatMap(({ steps }) => steps).map(recordingStartTime)],
        blocked: [...plans.flatMap(({ blocked }) => blocked ?? []), ...inTransition],
        warnings: units
          .filter(isSkippedDaemon)
          .map(({ target }) => `the service ${target} does not run, as a condition in its unit is not met`),
        observed: observedOf(units, unsteady),
        ...watchUnits(manager, observedUnits),
        recheckInMs: recheckInMsFor([...inTransition, ...unsteady]),
      };
    },
  };
}
