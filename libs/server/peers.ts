// The services find each other through the database, so none needs the others' addresses in its settings.
import { status } from "@grpc/grpc-js";
import type { HubAddress } from "../api/index.js";
import { compareText } from "../base/order.js";
import type { Credentials } from "../pki/identity.js";
import { Connection } from "../rpc/client.js";
import type { Endpoint } from "../rpc/endpoint.js";
import { ApiError } from "../rpc/errors.js";
import { listReplicas } from "../store/replicas.js";
import { readSetting, writeSetting } from "../store/settings.js";
import type { Store } from "../store/store.js";

export const SERVICE_NAMES = ["topology", "provisioner", "node-agent"] as const;
export type ServiceName = (typeof SERVICE_NAMES)[number];

const MAX_HUBS = 8;

/** Finds the address of a service, preferring its leader. */
export async function findEndpoint(store: Store, service: ServiceName): Promise<Endpoint> {
  const [best] = await listReplicas(store.sql, service);
  if (best) return { address: best.address, publicAddress: best.publicAddress };
  throw new ApiError(
    status.UNAVAILABLE,
    "SERVICE_MISSING",
    `no ${service} service has run yet; run \`oakum serve ${service}\``,
  );
}

/** Lists the hubs in a stable order. It includes hubs that are down, as they may be back when an agent needs them. */
export async function findHubs(store: Store): Promise<HubAddress[]> {
  const replicas = (await listReplicas(store.sql, "node-agent")).slice(0, MAX_HUBS);
  const hubs = new Map(replicas.map(({ address, publicAddress }) => [address, { address, publicAddress }]));
  return [...hubs.values()].sort((a, b) => compareText(a.address, b.address));
}

type KnownBuild = Readonly<{ version: string; size: number; sha256: string }>;

/** The builds of the agent that the hub can serve. `packageProblem` says why it has no package for any host, if so. */
type AgentOffer = Readonly<{ builds: readonly KnownBuild[]; packageProblem?: string | undefined }>;

export function announceAgentBuilds(store: Store, offer: AgentOffer): Promise<void> {
  return writeSetting(store.sql, "agent-builds", offer);
}

export async function findPackageProblem(store: Store): Promise<string | undefined> {
  return (await readSetting<AgentOffer>(store.sql, "agent-builds"))?.packageProblem;
}

export async function findAgentBuilds(store: Store): Promise<readonly KnownBuild[]> {
  return (await readSetting<AgentOffer>(store.sql, "agent-builds"))?.builds ?? [];
}

/** Keeps a connection to each other service's leader, and replaces it when the leader moves. */
export class Peers {
  readonly #store: Store;
  readonly #open = new Map<ServiceName, Connection>();
  #credentials: Credentials;

  constructor(store: Store, credentials: Credentials) {
    this.#store = store;
    this.#credentials = credentials;
  }

  /** This process's credentials, which change when the CA is rotated. */
  get credentials(): Credentials {
    return this.#credentials;
  }

  use(credentials: Credentials): void {
    this.#credentials = credentials;
    this.close();
  }

  async connect(service: ServiceName): Promise<Connection> {
    const { address } = await findEndpoint(this.#store, service);
    const known = this.#open.get(service);
    if (known?.address === address) return known;
    known?.close();
    const connection = new Connection(address, this.#credentials);
    this.#open.set(service, connection);
    return connection;
  }

  close(): void {
    for (const connection of this.#open.values()) connection.close();
    this.#open.clear();
  }
}
