import type { Probe } from "../../../../../libs/api/index.js";
import type { HostArea } from "../area.js";
import { probesDriver } from "./probes.js";

export const probesArea: HostArea<Record<string, Probe>> = {
  pipeline: "software",
  createDrivers: (system) => [probesDriver(system)],
  onFailedTrial: "revert",
  baseline: "none",
  leftovers: () => ({}),
};
