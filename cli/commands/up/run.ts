import { untilAborted } from "../../../libs/base/waiting.js";
import { createLogger } from "../../../libs/telemetry/log.js";
import { print } from "../../output/terminal.js";
import { Cleanup, stopSignal } from "../../server/cleanup.js";
import { startAllServices } from "../../server/start-all.js";
import type { UpOptions } from "./command.js";

export async function run(options: UpOptions): Promise<void> {
  const stop = stopSignal();
  await Cleanup.around(async (cleanup) => {
    const address = await startAllServices(options, createLogger(), cleanup, stop);
    print(`oakum is ready on ${address}`);
    await untilAborted(stop);
  });
}
