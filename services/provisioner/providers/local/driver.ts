import { join } from "node:path";
import type { DriverContext, ProviderDriver } from "../driver.js";
import { Lab } from "./lab.js";
import { LocalDriver } from "./local.js";

export function localDriver({ dataDir, installation, findHub, log }: DriverContext): ProviderDriver {
  return new LocalDriver(new Lab(join(dataDir, "local", installation.id)), installation, findHub, log);
}
