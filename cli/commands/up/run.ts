import { createLogger } from "../../../libs/telemetry/log.js";
import { runServer } from "../../server/run-server.js";
import { startAllServices } from "../../server/start-all.js";
import type { UpOptions } from "./command.js";

export function run(options: UpOptions): Promise<void> {
  return runServer((cleanup, stop) => startAllServices(options, createLogger(), cleanup, stop));
}
