import { type Service, ServiceState } from "../../../../../libs/api/index.js";
import { type HostArea, unrecordedKeys } from "../area.js";
import type { BaseSystem } from "../host/base-system.js";
import type { UnitStatus } from "../host/unit-status.js";
import { withMasks } from "./masks.js";
import { reloadsDriver } from "./reloads.js";
import { servicesDriver } from "./services.js";

type Services = Record<string, Service>;

/** No declaration describes a unit that runs but is disabled, so its state is unspecified. */
function declarableState({ run, enabled }: UnitStatus): ServiceState {
  if (run) return enabled === false ? ServiceState.UNSPECIFIED : ServiceState.RUNNING;
  return enabled ? ServiceState.ENABLED : ServiceState.STOPPED;
}

async function recordServices(system: BaseSystem, declared: Services, recorded: Services): Promise<Services> {
  const newUnits = unrecordedKeys(declared, recorded);

  // Stopping a service also stops the sockets, timers and paths that would start it.
  const stopping = newUnits.filter(
    (unit) => declared[unit]?.state === ServiceState.STOPPED || declared[unit]?.state === ServiceState.MASKED,
  );
  const triggers = (await system.services.observe(stopping)).flatMap((status) => status.triggers ?? []);
  const newTriggers = triggers.filter((unit) => !Object.hasOwn(recorded, unit));

  const units = [...new Set([...newUnits, ...newTriggers])];
  const statuses = await system.services.observe(units);
  const services = { ...recorded };
  for (const [index, unit] of units.entries()) {
    const status = statuses[index];
    if (status) services[unit] = { state: declarableState(status), after: [] };
  }
  return services;
}

export const servicesArea: HostArea<Services> = {
  pipeline: "software",
  createDrivers: (system) => [...withMasks(servicesDriver(system), system), reloadsDriver(system)],
  onFailedTrial: "revert",
  baseline: {
    record: recordServices,
    restore(_system, declared, recorded) {
      const declarable = Object.entries(recorded).filter(([, { state }]) => state !== ServiceState.UNSPECIFIED);
      return { ...Object.fromEntries(declarable), ...declared };
    },
  },
  leftovers: (declared) => ({ service: Object.keys(declared) }),
};
