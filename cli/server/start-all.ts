import { SERVICE_NAMES } from "../../libs/server/peers.js";
import type { Logger } from "../../libs/telemetry/log.js";
import { writeConfig } from "../sdk/config.js";
import type { Cleanup } from "./cleanup.js";
import { ensureAdminFiles, openDataFolder, type StorageOptions } from "./data-folder.js";
import { type ListenOptions, parseListenOptions } from "./listen-options.js";
import { startServices } from "./services.js";

/**
 * Starts all three services on a data folder, writes their address into its client.yaml, and resolves to that address.
 */
export async function startAllServices(
  options: StorageOptions & ListenOptions,
  log: Logger,
  cleanup: Cleanup,
  stop?: AbortSignal,
): Promise<string> {
  const addresses = parseListenOptions(options);
  const folder = await openDataFolder(options, cleanup, stop);

  const afterPause = (): Promise<void> => ensureAdminFiles(folder);
  const address = await startServices(SERVICE_NAMES, { ...folder, ...addresses, log, afterPause }, cleanup);
  await writeConfig(folder.dataDir, address);
  return address;
}
