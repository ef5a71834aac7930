// Masks and unmasks units. To the services driver, a unit that is to be masked is just one that is to be stopped.

import { type HostProfileSpec, ServiceState } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { isNodeCritical } from "../../../../../libs/model/profile/slots.js";
import type { DeclarationSelector, Disruption, Driver, DriverPlan, Step } from "../driver.js";
import { UNIT_FOLDER } from "../host/boot-unit.js";
import { fullName } from "./systemctl-show.js";
import { findUnits, type UnitSystem } from "./units.js";

function unitsToMask({ services }: HostProfileSpec): string[] {
  return Object.keys(services)
    .filter((unit) => services[unit]?.state === ServiceState.MASKED)
    .sort();
}

/** A mask that is no longer declared stays, as a stopped service stays stopped. Another state for the unit lifts it. */
function unitsToUnmask({ notes }: UnitSystem, { services }: HostProfileSpec): string[] {
  return notes.values.maskedUnits.filter(
    (unit) => (entryOf(services, unit)?.state ?? ServiceState.MASKED) !== ServiceState.MASKED,
  );
}

function declarationOf(unit: string): DeclarationSelector {
  return (state) => entryOf(state.services, unit);
}

export async function unmask({ services, notes }: UnitSystem, unit: string): Promise<void> {
  await services.act("unmask", unit);
  await notes.remove("maskedUnits", [unit]);
}

function unmaskingDriver(system: UnitSystem): Driver {
  return {
    area: "service",
    async plan({ state }): Promise<DriverPlan> {
      const toStep = (target: string): Step => ({
        action: "unmask",
        target,
        detail: "",
        waves: declarationOf(target),
        apply: () => unmask(system, target),
      });
      return { steps: unitsToUnmask(system, state).map(toStep) };
    },
  };
}

function maskingDriver(system: UnitSystem): Driver {
  const { services, notes } = system;
  return {
    area: "service",
    async plan({ state }): Promise<DriverPlan> {
      const units = unitsToMask(state);
      const statuses = await findUnits(system, units);
      const steps = units.flatMap((target, index): Step[] => {
        const { masked, run, name = target } = statuses[index] ?? {};
        if (masked || !services.available()) return [];
        // While the unit runs, its mask waits for the same permit as its stop.
        const whileRunning: Disruption = isNodeCritical(target) ? "each-time" : declarationOf(target);
        const risk = run ? { disruption: whileRunning } : { waves: declarationOf(target) };
        const apply = (): Promise<void> => notes.addBefore("maskedUnits", [target], () => services.act("mask", name));
        return [{ action: "mask", target, detail: "", ...risk, apply }];
      });
      return { steps, watched: units.map((unit) => `${UNIT_FOLDER}/${fullName(unit)}`) };
    },
  };
}

/** Returns the services driver, with the drivers that unmask before it and mask after it. */
export function withMasks(driver: Driver, system: UnitSystem): Driver[] {
  // The services driver notices a new state by its identity, so each state is translated only once.
  const translated = new WeakMap<HostProfileSpec, HostProfileSpec>();
  function withMasksAsStops(state: HostProfileSpec): HostProfileSpec {
    const stopped = unitsToMask(state).map((unit) => [unit, { ...state.services[unit], state: ServiceState.STOPPED }]);
    const result = translated.get(state) ?? {
      ...state,
      services: { ...state.services, ...Object.fromEntries(stopped) },
    };
    translated.set(state, result);
    return result;
  }

  const stopping: Driver = {
    area: driver.area,
    async plan(goal): Promise<DriverPlan> {
      const plan = await driver.plan({ ...goal, state: withMasksAsStops(goal.state) });
      // The mask that blocks these units is oakum's own, and its removal is a step.
      const unmasking = unitsToUnmask(system, goal.state);
      return { ...plan, blocked: (plan.blocked ?? []).filter(({ target }) => !unmasking.includes(target)) };
    },
  };
  return [unmaskingDriver(system), stopping, maskingDriver(system)];
}
