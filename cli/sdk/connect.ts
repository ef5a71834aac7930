import { HealthService } from "../../libs/api/generated/grpc/health/v1/health.js";
import {
  NodeAgentServiceDefinition,
  NodeAgentServiceService,
} from "../../libs/api/generated/oakum/nodeagent/v1/service.js";
import {
  ProvisionerServiceDefinition,
  ProvisionerServiceService,
} from "../../libs/api/generated/oakum/provisioner/v1/service.js";
import { SystemServiceDefinition, SystemServiceService } from "../../libs/api/generated/oakum/system/v1/service.js";
import {
  TopologyServiceDefinition,
  TopologyServiceService,
} from "../../libs/api/generated/oakum/topology/v1/service.js";
import { stopper } from "../../libs/base/waiting.js";
import { Connection } from "../../libs/rpc/client.js";
import { type ClientConfig, configPath, readConfig } from "./config.js";
import { toPublicError } from "./error.js";
import { type Service, serviceOn } from "./service.js";

export type ConnectOptions = Readonly<{
  /** The path of a client.yaml. Defaults to `OAKUM_CONFIG`, then to the one in the default data folder. */
  config?: string | undefined;
  /** `HOST:PORT`, in place of the file's. */
  address?: string | undefined;
  /** PEM text, in place of the file's. With an address too, no file is read. */
  credentials?: Readonly<{ ca: string; certificate: string; key: string }> | undefined;
  /** For each call that answers once. Defaults to two minutes. */
  timeoutMs?: number | undefined;
}>;

export interface Client {
  readonly system: Service<SystemServiceDefinition["methods"]>;
  readonly topology: Service<TopologyServiceDefinition["methods"]>;
  readonly provisioner: Service<ProvisionerServiceDefinition["methods"]>;
  readonly nodeAgent: Service<NodeAgentServiceDefinition["methods"]>;
  /** Ends the connection and its watches. */
  close(): void;
}

async function settingsFrom({ config, address, credentials }: ConnectOptions): Promise<Omit<ClientConfig, "files">> {
  if (address && credentials) return { address, credentials };
  const file = await readConfig(config ?? configPath());
  return { address: address ?? file.address, credentials: credentials ?? file.credentials };
}

/** Fails with `UNAVAILABLE` unless the server answers now. Later outages are outlasted by watches. */
export async function connect(options: ConnectOptions = {}): Promise<Client> {
  const { address, credentials } = await settingsFrom(options);
  const connection = new Connection(address, credentials);
  connection.deadlineMs = options.timeoutMs ?? connection.deadlineMs;
  try {
    // Watches retry for ever, so a wrong address or CA has to show here.
    await connection.stub(HealthService).check({ service: "" });
  } catch (error) {
    connection.close();
    throw toPublicError(error);
  }
  const closing = stopper();
  return {
    system: serviceOn(connection, SystemServiceService, SystemServiceDefinition, closing.signal),
    topology: serviceOn(connection, TopologyServiceService, TopologyServiceDefinition, closing.signal),
    provisioner: serviceOn(connection, ProvisionerServiceService, ProvisionerServiceDefinition, closing.signal),
    nodeAgent: serviceOn(connection, NodeAgentServiceService, NodeAgentServiceDefinition, closing.signal),
    close(): void {
      closing.abort();
      connection.close();
    },
  };
}
