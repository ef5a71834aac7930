import { ServiceState } from "../../../../libs/api/index.js";
import { entryOf } from "../../../../libs/api/labels.js";
import type { Driver, DriverPlan, Step } from "../driver.js";
import type { Notes } from "../notes.js";

/** `enabled` is undefined for a unit that has no say in whether it starts at boot. */
export type UnitStatus = Readonly<{ active: boolean; enabled: boolean | undefined }>;
export type UnitAction = "start" | "stop" | "restart" | "enable" | "disable";

export interface ServiceManager {
  /** One for each name, in order. A unit that does not exist is inactive. */
  observe(units: readonly string[]): Promise<UnitStatus[]>;
  act(action: UnitAction, unit: string): Promise<void>;
}

export function diffUnit(
  wanted: ServiceState | undefined,
  { active, enabled }: UnitStatus,
  owesRestart: boolean,
): UnitAction[] {
  if (wanted === ServiceState.STOPPED)
    return [...(active ? ["stop" as const] : []), ...(enabled ? ["disable" as const] : [])];
  const actions: UnitAction[] = active && owesRestart ? ["restart"] : [];
  if (wanted === undefined) return actions;
  if (!active) actions.push("start");
  if (enabled === false) actions.push("enable");
  return actions;
}

export function servicesDriver(manager: ServiceManager, notes: Notes): Driver {
  return {
    area: "service",
    async plan({ state }): Promise<DriverPlan> {
      const owed = notes.values.pendingRestarts;
      const units = [...new Set([...Object.keys(state.services), ...owed])].sort();
      const statuses = units.length > 0 ? await manager.observe(units) : [];
      const steps = units.flatMap((unit, index): Step[] => {
        const status = statuses[index] ?? { active: false, enabled: undefined };
        const actions = diffUnit(entryOf(state.services, unit)?.state, status, owed.includes(unit));
        const settle = (): Promise<void> => notes.remove("pendingRestarts", unit);
        if (actions.length === 0 && owed.includes(unit)) {
          return [{ action: "skip", target: unit, detail: "no restart, as it is not running", apply: settle }];
        }
        return actions.map((action) => ({
          action,
          target: unit,
          detail: action === "restart" ? "a file of its own has changed" : "",
          apply: () => manager.act(action, unit).then(settle),
        }));
      });
      return { steps, blocked: [] };
    },
  };
}
