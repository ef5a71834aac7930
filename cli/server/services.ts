import { hostname } from "node:os";
import { type Address, parseAddress } from "../../libs/base/address.js";
import { UsageError } from "../../libs/base/errors.js";
import { quote } from "../../libs/base/text.js";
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
import type { Opened } from "./data-folder.js";

export type ListenOptions = Readonly<{ listen: string; listenPublic?: string; advertise?: string }>;
export type Addresses = Readonly<{ listen: Address; listenPublic: Address; advertise: string | undefined }>;

const SERVICES: Record<ServiceName, (context: ServiceContext) => Service> = {
  topology: topologyService,
  provisioner: (context) => provisionerService(context, runSimulatedAgent),
  "node-agent": nodeAgentService,
};

export function addressesOf({ advertise, ...options }: ListenOptions): Addresses {
  if (advertise !== undefined && !/^([A-Za-z0-9._-]+|[0-9A-Fa-f]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*)$/.test(advertise)) {
    throw new UsageError(`--advertise takes a host name or an address with no port, not ${quote(advertise)}`);
  }
  const listen = parseAddress(options.listen);
  const nextPort = { host: listen.host, port: listen.port && listen.port + 1 };
  return { listen, advertise, listenPublic: options.listenPublic ? parseAddress(options.listenPublic) : nextPort };
}

/** The one place that knows all three services. Resolves to the address at which clients reach them. */
export async function startServices(
  names: readonly ServiceName[],
  options: Opened & Addresses & Pick<ProcessOptions, "log" | "afterPause">,
  cleanup: Cleanup,
): Promise<string> {
  const alone = names.length === 1;
  // An agent on this host finds the server's ports by this name, and keeps its firewall from closing them. The title
  // also takes the place of the arguments, which every local user can read and which may hold a database's password.
  process.title = `oakum ${alone ? names[0] : "server"} ${options.dataDir}`;
  cleanup.add(
    await startTelemetry(alone ? `oakum-${names[0]}` : "oakum", {
      log: options.log,
      isHub: names.includes("node-agent"),
    }),
  );
  // No two live processes share a port or a locked folder, so a restart can tell its own lease from another's.
  const { host, port } = options.listen;
  const holder = `${hostname()} ${alone ? `${host}:${port || process.pid}` : options.dataDir}`;
  const running = await startProcess({
    ...options,
    holder,
    backups: names.includes("topology") ? backupScheduleFrom(process.env, options.dataDir) : undefined,
    services: new Map(names.map((name) => [name, SERVICES[name]])),
  });
  cleanup.add(() => running.stop());
  return running.address;
}
