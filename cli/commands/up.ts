import { untilAborted } from "../../libs/base/waiting.js";
import { SERVICE_NAMES } from "../../libs/system/process/peers.js";
import { createLogger, type Logger } from "../../libs/telemetry/log.js";
import { writeConfig } from "../client/config.js";
import { print } from "../output/terminal.js";
import { Cleanup, stopSignal } from "../server/cleanup.js";
import { ensureAdminFiles, openDataFolder, type StorageOptions } from "../server/data-folder.js";
import { addressesOf, type ListenOptions, startServices } from "../server/services.js";

/** Resolves to the API's address once client.yaml names it. */
export async function startAll(
  options: StorageOptions & ListenOptions,
  log: Logger,
  cleanup: Cleanup,
  stop?: AbortSignal,
): Promise<string> {
  const addresses = addressesOf(options);
  const opened = await openDataFolder(options, cleanup, stop);
  const afterPause = (): Promise<void> => ensureAdminFiles(opened);
  const address = await startServices(SERVICE_NAMES, { ...opened, ...addresses, log, afterPause }, cleanup);
  await writeConfig(opened.dataDir, address);
  return address;
}

export async function up(options: StorageOptions & ListenOptions): Promise<void> {
  const stop = stopSignal();
  await Cleanup.around(async (cleanup) => {
    print(`oakum is ready on ${await startAll(options, createLogger(), cleanup, stop)}`);
    await untilAborted(stop);
  });
}
