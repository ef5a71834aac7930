// How the agent notices, between two passes, that a unit has been started, stopped or disabled.

import type { ObservedUnit } from "../driver.js";
import { UNIT_FOLDER } from "../host/boot-unit.js";
import type { ServiceManager } from "../host/service-manager.js";
import { fullName } from "./systemctl-show.js";

/**
 * Returns the parts of a plan that follow these units. systemd writes a marker only for a unit for which it has run a
 * program, so a timer, socket, path or target has none, and nor has a mount that was made by hand. Those are polled.
 */
export function watchUnits(
  services: Pick<ServiceManager, "markerOf">,
  units: readonly ObservedUnit[],
): Readonly<{ watched: string[]; polledUnits: ObservedUnit[] }> {
  const watched = units.flatMap(({ name }) => [
    services.markerOf(name),
    `${UNIT_FOLDER}/multi-user.target.wants/${fullName(name)}`,
  ]);
  return { watched, polledUnits: units.filter(({ name }) => !fullName(name).endsWith(".service")) };
}

/** Resolves to whether any of the units has been started, stopped, enabled or disabled since it was observed. */
export async function haveUnitsChanged(
  services: Pick<ServiceManager, "observe">,
  units: readonly ObservedUnit[],
): Promise<boolean> {
  const current = await services.observe(units.map(({ name }) => name));
  return units.some(({ status }, index) => {
    const { run, enabled } = current[index] ?? {};
    return Boolean(run) !== Boolean(status.run) || enabled !== status.enabled;
  });
}
