import { join } from "node:path";
import type { DriverContext, ProviderDriver } from "../driver.js";
import { SimulatedDriver } from "./simulated.js";

export function simulatedDriver({
  dataDir,
  installation,
  findHub,
  runSimulatedAgent,
  log,
}: DriverContext): ProviderDriver {
  return new SimulatedDriver(join(dataDir, "simulated", installation.id), findHub, runSimulatedAgent, log);
}
