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
import type { UnitSystem } from "./units.js";
import { awaitsPackage, declaredUnitFile } from "./unknown-units.js";

type ServiceSystem = UnitSystem & Readonly<{ packages: PackageManager; files: FileStore }>;

const RECHECK_WAITING_MS = 1_000;
const RECHECK_FAILING_MS = 5_000;
/** Nothing announces that a unit's conditions have come true. */
const RETRY_SKIPPED_MS = 60_000;

const mustRun = ({ wanted }: Unit): boolean => wanted === ServiceState.RUNNING;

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

export function servicesDriver(system: ServiceSystem): Driver {
  const { services: manager, notes, kernel } = system;
  const crashes = new CrashHistory();
  /** By unit: when it was last started, which shows whether its conditions skip it. */
  const startedAtMs = new Map<string, number>();
  let lastState: HostProfileSpec | undefined;

  function enter(state: HostProfileSpec): void {
    // Each new assignment, even of the same state, may come with the permit for what a condition looks for.
    if (state !== lastState) startedAtMs.clear();
    if (state !== lastState && !deepEqual(state, lastState)) crashes.forgive();
    lastState = state;
  }

  function findUnsteady(units: readonly Unit[]): HostProblem[] {
    // A unit that is about to get new files starts with a clean record.
    const daemons = units.filter((unit) => mustRun(unit) && !unit.status.oneTime && unit.owed.length === 0);
    const statuses = daemons.flatMap(({ target, status }) => (isAtRest(status) ? [] : [[target, status] as const]));
    return [...crashes.record(new Map(statuses))].map(([target, verdict]) => ({ area: "service", target, ...verdict }));
  }

  /** A start that was begun in an earlier boot, or that the profile no longer asks for, is not awaited. */
  function pendingStartOf({ status, isNamed, wanted }: Unit, bootId: string): PendingStart | undefined {
    const pending = entryOf(notes.values.pendingStarts ?? {}, status.name);
    const isAskedFor = (isNamed || pending?.isForLibraries) && wanted !== ServiceState.STOPPED;
    return pending?.bootId === bootId && isAskedFor ? pending : undefined;
  }

  function retrySteps(unit: Unit): Step[] {
    const { target, status } = unit;
    const triedAtMs = startedAtMs.get(target) ?? Number.NEGATIVE_INFINITY;
    const isDue = performance.now() - triedAtMs >= RETRY_SKIPPED_MS;
    if (!mustRun(unit) || !status.skipped || status.oneTime || !isDue) return [];
    return [retrySkippedStep(system, unit)];
  }

  function notingTries(step: Step): Step {
    async function apply(going: readonly Step[]): Promise<void> {
      await step.apply(going);
      startedAtMs.set(step.target, performance.now());
    }
    return step.action === "start" ? { ...step, apply } : step;
  }

  async function problemBeforeSteps(unit: Unit, goal: Goal): Promise<Blocked | undefined> {
    if (!unit.status.missing) return obstacleOf(unit, manager.available());
    const problem = problemOfMissing(unit, goal, new Set([...restartLists(goal.state).values()].flat()));
    return problem && !(await isExpected(system, unit, goal.state)) ? problem : undefined;
  }

  return {
    area: "service",
    async plan(goal): Promise<DriverPlan> {
      enter(goal.state);
      const units = await observeDeclaredUnits(system, goal);
      const needsBootId =
        units.some(({ status }) => status.oneTime) || Object.keys(notes.values.pendingStarts ?? {}).length > 0;
      const bootId = needsBootId ? await kernel.bootId() : "";
      const steps = misnamedRestartSteps(notes, goal.state, units);
      const blocked: Blocked[] = [];
      const underWay: Blocked[] = [];
      for (const unit of units) {
        const problem = await problemBeforeSteps(unit, goal);
        if (problem) {
          blocked.push(problem);
          continue;
        }
        const pending = pendingStartOf(unit, bootId);
        const own = unitSteps(system, unit, goal, { pending, bootId });
        steps.push(...(own.length > 0 ? own : retrySteps(unit)).map(notingTries));
        const transition = problemOfTransition(unit, pending, goal);
        if (transition && !own.some(({ disruption }) => disruption)) underWay.push(transition);
        const ignoredPort = own.length === 0 ? problemOfSshSocket(unit, goal) : undefined;
        if (ignoredPort && (await areSshdFilesWritten(system, goal.state))) blocked.push(ignoredPort);
      }

      const unsteady = findUnsteady(units);
      const awaited = [...underWay, ...unsteady];
      const recheckInMs = awaited.some(({ waiting }) => waiting) ? RECHECK_WAITING_MS : RECHECK_FAILING_MS;
      const skipped = units.filter((unit) => mustRun(unit) && unit.status.skipped && !unit.status.oneTime);
      return {
        steps,
        blocked: [...blocked, ...underWay],
        warnings: skipped.map(
          ({ target }) => `the service ${target} does not run, as a condition in its unit is not met`,
        ),
        observed: observedOf(units, unsteady),
        watched: units.map(({ status }) => manager.markerOf(status.name)),
        recheckInMs: awaited.length > 0 ? recheckInMs : undefined,
      };
    },
  };
}
