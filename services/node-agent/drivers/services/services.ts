import { type HostProfileSpec, ServiceState } from "../../../../libs/api/index.js";
import { entryOf } from "../../../../libs/api/labels.js";
import { isNodeCritical } from "../../../../libs/profiles/slots.js";
import type { Blocked, Disruption, Driver, DriverPlan, Goal, Step, UnitRun } from "../driver.js";
import { hasChecks } from "../probes/probes.js";
import { observeUnits, startUnit, type UnitSystem } from "./units.js";
import { describeUnknownUnit } from "./unknown-units.js";

/** `run` is undefined unless it is active, and `enabled` for a unit that has no say in whether it starts at boot. */
export type UnitStatus = Readonly<{
  run?: UnitRun | undefined;
  enabled?: boolean | undefined;
  masked?: boolean;
  /** The host has no unit of this name. */
  missing?: boolean;
  /** systemd did not start it, as one of its conditions is not met. */
  skipped?: boolean;
  /** Set on a unit that does its work and ends. `isIdle` unless it runs or has failed; `hasRun` is about this boot. */
  oneTime?: Readonly<{ isIdle: boolean; hasRun: boolean }>;
}>;
export type UnitAction = "start" | "stop" | "restart" | "enable" | "disable";

export interface ServiceManager {
  /** False where systemd does not run, as in most containers. No unit is active there. */
  available(): boolean;
  /** One for each name, in order. A unit that does not exist is inactive. */
  observe(units: readonly string[]): Promise<UnitStatus[]>;
  act(action: UnitAction, unit: string): Promise<void>;
  /** Makes systemd read its unit files again. */
  reload(): Promise<void>;
  /** A path that exists while the unit is active. */
  markerOf(unit: string): string;
}

export function diffUnit(
  wanted: ServiceState | undefined,
  { run, enabled, oneTime }: UnitStatus,
  owesRestart: boolean,
): UnitAction[] {
  if (wanted === ServiceState.STOPPED)
    return [...(run ? ["stop" as const] : []), ...(enabled ? ["disable" as const] : [])];
  const actions: UnitAction[] = run && owesRestart ? ["restart"] : [];
  if (wanted === undefined) return actions;
  const isDone = oneTime?.hasRun && !owesRestart;
  if (!run && !isDone && wanted === ServiceState.RUNNING) actions.push("start");
  if (enabled === false) actions.push("enable");
  return actions;
}

function disruptionOf(action: UnitAction, unit: string): Disruption | undefined {
  if (action !== "stop") return action === "restart" ? "owed" : undefined;
  return isNodeCritical(unit) ? "each-time" : (state) => entryOf(state.services, unit);
}

function unitsOf(state: HostProfileSpec): string[] {
  return [...Object.keys(state.services), ...Object.values(state.packages).flatMap(({ restart }) => restart)];
}

export function servicesDriver(system: UnitSystem): Driver {
  const { services: manager, notes } = system;

  function stepsFor(unit: string, status: UnitStatus, goal: Goal): Step[] {
    const { state } = goal;
    const declaration = (of: HostProfileSpec): unknown => entryOf(of.services, unit);
    const owed = notes.values.pendingRestarts.includes(unit);
    const actions = diffUnit(entryOf(state.services, unit)?.state, status, owed);
    const settle = (): Promise<void> => notes.remove("pendingRestarts", [unit]);
    if (actions.length === 0 && owed) return [{ action: "skip", target: unit, detail: "", quiet: true, apply: settle }];
    return actions.map((action) => ({
      action,
      target: unit,
      detail: action === "restart" ? "a file or package of its own has changed" : "",
      disruption: disruptionOf(action, unit),
      // A new service waits for the same permit as its files do.
      waves: disruptionOf(action, unit) === undefined && hasChecks(goal) ? declaration : undefined,
      async apply(): Promise<void> {
        const refused = notes.values.pendingChecks.find((path) => entryOf(state.files, path)?.restart.includes(unit));
        if (action === "restart" && refused)
          throw new Error(`it is left running, as ${refused} has not passed its check`);
        await (action === "start" ? startUnit(system, unit) : manager.act(action, unit));
        if (!action.endsWith("able")) await settle();
      },
    }));
  }

  /** Whether a package's new version waits for a restart of this unit, which the profile does not otherwise declare. */
  function isOwedByPackage(unit: string, state: HostProfileSpec): boolean {
    const isNamed = Object.values(state.packages).some(({ restart }) => restart.includes(unit));
    return isNamed && notes.values.pendingRestarts.includes(unit) && !Object.hasOwn(state.services, unit);
  }

  return {
    area: "service",
    async plan(goal): Promise<DriverPlan> {
      const { state } = goal;
      const units = [...new Set([...unitsOf(state), ...notes.values.pendingRestarts])].sort();
      const statuses = await observeUnits(system, units);
      const [steps, blocked, runs]: [Step[], Blocked[], Map<string, UnitRun>] = [[], [], new Map()];
      for (const [index, unit] of units.entries()) {
        const status = statuses[index] ?? {};
        const wanted = entryOf(state.services, unit)?.state ?? ServiceState.STOPPED;
        if (status.run) runs.set(unit, status.run);
        if (wanted !== ServiceState.STOPPED && !manager.available()) {
          blocked.push({
            target: unit,
            message: "systemd does not run on this host; remove the service from the profile",
          });
        } else if (wanted !== ServiceState.STOPPED && status.masked) {
          blocked.push({ target: unit, message: "an administrator has masked it; unmask it, or change the profile" });
        } else if (status.missing && isOwedByPackage(unit, state)) {
          blocked.push({ target: unit, message: describeUnknownUnit(unit, state), needsCorrection: true });
        } else steps.push(...stepsFor(unit, status, goal));
      }
      const oneTimeUnits = new Set(units.filter((_, index) => statuses[index]?.oneTime));
      return { steps, blocked, observed: { runs, oneTimeUnits }, watched: units.map((unit) => manager.markerOf(unit)) };
    },
  };
}
