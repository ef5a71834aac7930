import { SERVICE_NAMES } from "../../libs/server/peers.js";
import type { Logger } from "../../libs/telemetry/log.js";
import { writeConfig } from "../sdk/config.js";
import type { Cleanup } from "./cleanup.js";
import { ensureAdminFiles, openDataFolder, type StorageOptions } from "./data-folder.js";
import { addressesOf, type ListenOptions, startServices } from "./services.js";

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
