import { type Driver, type DriverPlan, type Step, WaitError } from "../driver.js";
import { findUnits, type UnitSystem } from "./units.js";

/** Carries out the reloads that other drivers have noted. It runs after the restarts, which make a reload needless. */
export function reloadsDriver(system: UnitSystem): Driver {
  const { services, notes } = system;
  return {
    area: "service",
    async plan(): Promise<DriverPlan> {
      const { pendingReloads, pendingRestarts } = notes.values;
      const statuses = await findUnits(system, pendingReloads);
      const steps = pendingReloads.flatMap((target, index): Step[] => {
        const { name = target, run, transition } = statuses[index] ?? {};
        const forget = (): Promise<void> => notes.remove("pendingReloads", [target]);
        if (pendingRestarts.includes(target)) return [];
        // A unit that does not run reads its files when it starts.
        if (run === undefined) return [{ action: "settle", target, detail: "", quiet: true, apply: forget }];

        async function apply(): Promise<void> {
          if (transition) throw new WaitError("it is still starting");
          await services.act("reload", name);
          await forget();
        }
        return [{ action: "reload", target, detail: "a file of its own has changed", apply }];
      });
      return { steps };
    },
  };
}
