import type { PipelineName } from "../drivers/area.js";
import { withTriggers } from "../drivers/commands/triggers.js";
import type { Driver } from "../drivers/driver.js";
import type { HubProbe } from "../drivers/host/hub-probe.js";
import { awaitingPrograms } from "../drivers/packages/needed-programs.js";
import { podNetworkDriver } from "../drivers/pod-network/pod-network.js";
import { HOST_AREAS } from "./areas.js";
import type { HostSystem } from "./host-system.js";

/** Creates the drivers of each pipeline, in order. Without `probeHub`, new firewall rules are kept untested. */
export function createPipelines(system: HostSystem, probeHub?: HubProbe): Record<PipelineName, Driver[]> {
  const pipelines: Record<PipelineName, Driver[]> = { firewall: [], software: [] };
  for (const area of Object.values(HOST_AREAS)) {
    pipelines[area.pipeline].push(...area.createDrivers(system, probeHub));
  }

  // The pod network is no area, because it comes with the assignment and not from a profile.
  const networkDrivers = [...pipelines.firewall, podNetworkDriver(system)];
  return {
    firewall: networkDrivers.map((driver) => awaitingPrograms(driver, system.packages)),
    software: pipelines.software.map((driver) => withTriggers(driver, system.notes)),
  };
}
