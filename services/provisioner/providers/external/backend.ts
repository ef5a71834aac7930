import { status } from "@grpc/grpc-js";
import {
  type DescribeResponse,
  type ExternalSettings,
  type Instance,
  type InstanceSpec,
  type ProviderAccount,
  ProviderServiceService,
} from "../../../../libs/api/index.js";
import { type Backend, ProviderError, type Resources } from "../../../../libs/backends/backend.js";
import type { Credentials } from "../../../../libs/pki/identity.js";
import { Connection, type Stub, type Trust } from "../../../../libs/rpc/client.js";
import { ApiError } from "../../../../libs/rpc/errors.js";

type ExternalServer = Pick<ExternalSettings, "address" | "ca" | "plaintext">;

/** Maps a server's status code to what the provisioner does next, as `ProviderService` documents it. */
function providerErrorOf({ code, message }: ApiError): ProviderError {
  const text = message.replace(/^cannot reach oakum/, "cannot reach the provider");
  if (code === status.INVALID_ARGUMENT || code === status.FAILED_PRECONDITION)
    return new ProviderError("InvalidConfiguration", text);
  if (code === status.RESOURCE_EXHAUSTED) return new ProviderError("InsufficientResources", text);
  return new ProviderError("CreateError", text, code === status.INTERNAL || code === status.UNKNOWN);
}

/** A user's own server of `oakum.provider.v1`. */
export class ExternalBackend implements Backend {
  readonly resources: Resources = {
    ensure: async (resource, dependencies, signal) => {
      const { result } = await this.#call((api, account) =>
        api.ensureResource({ account, resource, dependencies: [...dependencies] }, signal),
      );
      return result;
    },
    list: async (kind, signal) => {
      const { ids } = await this.#call((api, account) => api.listResources({ account, kind }, signal));
      return ids;
    },
    delete: async (kind, id, signal) => {
      await this.#call((api, account) => api.deleteResource({ account, kind, id }, signal));
    },
  };
  readonly #server: ExternalServer;
  readonly #credentials: Trust;
  readonly #account: ProviderAccount;

  constructor(server: ExternalServer, credentials: Credentials | undefined, account: ProviderAccount) {
    this.#server = server;
    this.#credentials = { ...credentials, ca: server.ca || (credentials?.ca ?? "") };
    this.#account = account;
  }

  describe(signal: AbortSignal): Promise<DescribeResponse> {
    return this.#call((api, account) => api.describe({ account }, signal));
  }

  start(spec: InstanceSpec, signal: AbortSignal): Promise<Instance> {
    return this.#call((api, account) => api.startInstance({ account, spec }, signal));
  }

  async list(signal: AbortSignal): Promise<Instance[]> {
    const { instances } = await this.#call((api, account) => api.listInstances({ account }, signal));
    return instances;
  }

  async stop(machineUid: string, signal: AbortSignal): Promise<void> {
    await this.#call((api, account) => api.stopInstance({ account, machineUid }, signal));
  }

  async #call<T>(call: (api: Stub<typeof ProviderServiceService>, account: ProviderAccount) => Promise<T>): Promise<T> {
    const peer = this.#server.plaintext ? "plaintext" : "outside";
    const connection = new Connection(this.#server.address, this.#credentials, peer);
    // The caller's signal carries the Provider's own limit.
    connection.deadlineMs = Number.POSITIVE_INFINITY;
    try {
      return await call(connection.stub(ProviderServiceService), this.#account);
    } catch (error) {
      throw error instanceof ApiError ? providerErrorOf(error) : error;
    } finally {
      connection.close();
    }
  }
}
