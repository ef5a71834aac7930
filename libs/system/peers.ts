import { status } from "@grpc/grpc-js";
import type { Credentials } from "../pki/identity.js";
import { Connection } from "../rpc/client.js";
import { ApiError } from "../rpc/errors.js";
import { readSetting, writeSetting } from "../store/settings.js";
import type { Store } from "../store/store.js";

export const SERVICE_NAMES = ["topology", "provisioner", "node-agent"] as const;
export type ServiceName = (typeof SERVICE_NAMES)[number];

/** Only the node-agent service has a public listener. */
export type Endpoint = Readonly<{ address: string; publicAddress?: string }>;

/** The services find each other through the database, so none needs the others' addresses as settings. */
export function announceEndpoint(store: Store, service: ServiceName, endpoint: Endpoint): Promise<void> {
  return writeSetting(store.sql, `endpoint/${service}`, endpoint);
}

export async function findEndpoint(store: Store, service: ServiceName): Promise<Endpoint> {
  const endpoint = await readSetting<Endpoint>(store.sql, `endpoint/${service}`);
  if (endpoint) return endpoint;
  throw new ApiError(
    status.UNAVAILABLE,
    "SERVICE_MISSING",
    `no ${service} service has run yet; run \`oakum serve ${service}\``,
  );
}

type KnownBuild = Readonly<{ version: string; size: number; sha256: string }>;

export function announceAgentBuilds(store: Store, builds: readonly KnownBuild[]): Promise<void> {
  return writeSetting(store.sql, "agent-builds", { builds });
}

export async function findAgentBuilds(store: Store): Promise<readonly KnownBuild[]> {
  return (await readSetting<{ builds: KnownBuild[] }>(store.sql, "agent-builds"))?.builds ?? [];
}

/** Connections to the other services, which follow them when they move. */
export class Peers {
  readonly #store: Store;
  readonly credentials: Credentials;
  readonly #open = new Map<ServiceName, Connection>();

  constructor(store: Store, credentials: Credentials) {
    this.#store = store;
    this.credentials = credentials;
  }

  async connect(service: ServiceName): Promise<Connection> {
    const { address } = await findEndpoint(this.#store, service);
    const known = this.#open.get(service);
    if (known?.address === address) return known;
    known?.close();
    const connection = new Connection(address, this.credentials);
    this.#open.set(service, connection);
    return connection;
  }

  close(): void {
    for (const connection of this.#open.values()) connection.close();
  }
}
