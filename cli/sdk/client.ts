import { HealthCheckResponse_ServingStatus, HealthService } from "../../libs/api/generated/grpc/health/v1/health.js";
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
import type { Credentials } from "../../libs/pki/identity.js";
import { Connection } from "../../libs/rpc/client.js";
import { toPublicError } from "./error.js";
import { bindService, type ServiceMethods } from "./service.js";

export type SystemApi = ServiceMethods<SystemServiceDefinition["methods"]>;
export type TopologyApi = ServiceMethods<TopologyServiceDefinition["methods"]>;

/** A connection to oakum, with one property for each of its gRPC services. */
export interface Client {
  readonly system: SystemApi;
  readonly topology: TopologyApi;
  readonly provisioner: ServiceMethods<ProvisionerServiceDefinition["methods"]>;
  readonly nodeAgent: ServiceMethods<NodeAgentServiceDefinition["methods"]>;
  /** Closes the connection, and ends its watches. */
  close(): void;
}

/** A client with two more members that the command line needs. They are not part of the package's public API. */
export interface InternalClient extends Client {
  readonly address: string;
  /** Resolves to false if the server answers but cannot reach its database. Rejects if it does not answer. */
  isServing(): Promise<boolean>;
}

export type ClientSettings = Readonly<{ address: string; credentials: Credentials; timeoutMs?: number | undefined }>;

/** Creates a client without contacting the server, so a wrong address or certificate shows at the first call. */
export function createClient({ address, credentials, timeoutMs }: ClientSettings): InternalClient {
  const connection = new Connection(address, credentials);
  if (timeoutMs !== undefined) connection.deadlineMs = timeoutMs;
  const closing = stopper();

  return {
    address,
    system: bindService(connection, SystemServiceService, SystemServiceDefinition, closing.signal),
    topology: bindService(connection, TopologyServiceService, TopologyServiceDefinition, closing.signal),
    provisioner: bindService(connection, ProvisionerServiceService, ProvisionerServiceDefinition, closing.signal),
    nodeAgent: bindService(connection, NodeAgentServiceService, NodeAgentServiceDefinition, closing.signal),

    async isServing(): Promise<boolean> {
      try {
        const { status } = await connection.stub(HealthService).check({ service: "" });
        return status === HealthCheckResponse_ServingStatus.SERVING;
      } catch (error) {
        throw toPublicError(error);
      }
    },

    close(): void {
      closing.abort();
      connection.close();
    },
  };
}
