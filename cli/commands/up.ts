import { untilAborted } from "../../libs/base/waiting.js";
import { createLogger } from "../../libs/telemetry/log.js";
import { print } from "../output/terminal.js";
import { Cleanup, stopSignal } from "../server/cleanup.js";
import type { StorageOptions } from "../server/data-folder.js";
import type { ListenOptions } from "../server/services.js";
import { startAll } from "../server/start-all.js";

export async function up(options: StorageOptions & ListenOptions): Promise<void> {
  const stop = stopSignal();
  await Cleanup.around(async (cleanup) => {
    print(`oakum is ready on ${await startAll(options, createLogger(), cleanup, stop)}`);
    await untilAborted(stop);
  });
}
