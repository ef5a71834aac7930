// Puts the services together in a process. This is the only file that knows all three of them.

import { hostname } from "node:os";
import { backupScheduleFrom } from "../../libs/server/installation/scheduled-backups.js";
import type { ServiceName } from "../../libs/server/peers.js";
import { type ProcessOptions, startProcess } from "../../libs/server/process/process.js";
import type { Service, ServiceContext } from "../../libs/server/process/service.js";
import { startTelemetry } from "../../libs/telemetry/sdk.js";
import { runSimulatedAgent } from "../../services/node-agent/agent/simulated.js";
import { nodeAgentService } from "../../services/node-agent/service.js";
import { provisionerService } from "../../services/provisioner/service.js";
import { topologyService } from "../../services/topology/service.js";
import type { Cleanup } from "./cleanup.js";
import type { OpenDataFolder } from "./data-folder.js";
import type { ListenAddresses } from "./listen-options.js";

type ServiceSettings = OpenDataFolder & ListenAddresses & Pick<ProcessOptions, "log" | "afterPause">;

const SERVICES: Record<ServiceName, (context: ServiceContext) => Service> = {
  topology: topologyService,
  provisioner: (context) => provisionerService(context, runSimulatedAgent),
  "node-agent": nodeAgentService,
};

/**
 * Names this process as the holder of leases. No two live processes share a port or a locked data folder, so a process
 * that has restarted can tell its own earlier lease from another's.
 */
function leaseHolderName(names: readonly ServiceName[], { listen, dataDir }: ServiceSettings): string {
  const place = names.length === 1 ? `${listen.host}:${listen.port || process.pid}` : dataDir;
  return `${hostname()} ${place}`;
}

/** Starts the named services in this process, and resolves to the address at which clients reach them. */
export async function startServices(
  names: readonly ServiceName[],
  settings: ServiceSettings,
  cleanup: Cleanup,
): Promise<string> {
  const { dataDir, log } = settings;
  const onlyService = names.length === 1 ? names[0] : undefined;

  // An agent on this machine finds the server's ports by this title, and keeps its firewall from closing them. The
  // title also replaces the process's arguments, which every local user can read and which may hold a database
  // password.
  process.title = `oakum ${onlyService ?? "server"} ${dataDir}`;

  const telemetryName = onlyService ? `oakum-${onlyService}` : "oakum";
  const stopTelemetry = await startTelemetry(telemetryName, { log, isHub: names.includes("node-agent") });
  cleanup.add(stopTelemetry);

  const running = await startProcess({
    ...settings,
    holder: leaseHolderName(names, settings),
    backups: names.includes("topology") ? backupScheduleFrom(process.env, dataDir) : undefined,
    services: new Map(names.map((name) => [name, SERVICES[name]])),
  });
  cleanup.add(() => running.stop());
  return running.address;
}
