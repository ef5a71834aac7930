import { hostname } from "node:os";
import { ProvisionerServiceService } from "../api/index.js";
import { type Address, formatAddress, isWildcard } from "../base/address.js";
import { messageOf } from "../base/errors.js";
import { sleep, stopper } from "../base/waiting.js";
import { lead } from "../controller/leadership.js";
import { type Listener, listenMutual, listenPublic } from "../rpc/listeners.js";
import { relay } from "../rpc/relay.js";
import { forgetEvents } from "../store/events.js";
import type { Store } from "../store/store.js";
import type { Logger } from "../telemetry/log.js";
import { systemService } from "./handlers.js";
import type { Installation } from "./installation.js";
import { announceEndpoint, Peers, type ServiceName } from "./peers.js";
import type { Service, ServiceContext } from "./service.js";

export type ProcessOptions = Readonly<{
  store: Store;
  installation: Installation;
  log: Logger;
  dataDir: string;
  services: ReadonlyMap<ServiceName, (context: ServiceContext) => Service>;
  listen: Address;
  listenPublic: Address;
  /** The name that others reach this process by, if it is not the one it listens on. */
  advertise: string | undefined;
  /** The same after a restart, and different for every other process. */
  holder: string;
}>;

export interface RunningProcess {
  /** Where clients reach it. */
  readonly address: string;
  stop(): Promise<void>;
}

const KEEP_CHANGES_MS = 15 * 60_000;
const KEEP_EVENTS_MS = 90 * 86_400_000;

/** Health follows the database, without which no call can be answered. */
async function reportHealth(store: Store, listeners: readonly Listener[], signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    const reachable = await store.sql`select 1`.then(Boolean, () => false);
    for (const listener of listeners) listener.setServing(reachable);
    await sleep(3_000, signal);
  }
}

async function trimHistory(store: Store, log: Logger, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    await Promise.all([store.changes.compact(KEEP_CHANGES_MS), forgetEvents(store.sql, KEEP_EVENTS_MS)]).catch(
      (error: unknown) => log.warn({ error: messageOf(error) }, "cannot trim old changes and events"),
    );
    await sleep(KEEP_CHANGES_MS / 3, signal);
  }
}

/** Serves one or more services on one port, and runs their controllers. */
export async function startProcess(options: ProcessOptions): Promise<RunningProcess> {
  const { store, installation, log, dataDir, holder } = options;
  const reachedAs = ({ host }: Address): string => options.advertise ?? (isWildcard(host) ? hostname() : host);
  const name = options.services.size === 1 ? [...options.services.keys()].join() : "oakum";
  const hostNames = [options.listen, options.listenPublic].flatMap((address) => [address.host, reachedAs(address)]);
  const credentials = await installation.authority.issue(
    { type: "service", name },
    hostNames.filter((host) => !isWildcard(host)),
  );
  const peers = new Peers(store, credentials);
  const services = [...options.services].map(([name, make]) => {
    const context = { store, installation, peers, dataDir, log: log.child({ service: name }) };
    return { name, log: context.log, ...make(context) };
  });

  const listeners: Listener[] = [];
  const stopping = stopper();
  const tasks: Promise<void>[] = [];
  async function stop(): Promise<void> {
    stopping.abort();
    await Promise.all([...tasks, ...listeners.map((listener) => listener.close())]);
    peers.close();
  }
  async function open(address: Address, listening: Promise<Listener>): Promise<string> {
    const listener = await listening;
    listeners.push(listener);
    return formatAddress({ host: reachedAs(address), port: listener.port });
  }

  try {
    const system = systemService(store, installation, services.find(({ planner }) => planner)?.planner);
    const implementations = [system, ...services.flatMap((service) => service.implementations)];
    // Agents reach only the hub, and the command line only topology.
    if (!options.services.has("provisioner"))
      implementations.push(relay(ProvisionerServiceService, () => peers.connect("provisioner")));
    const address = await open(
      options.listen,
      listenMutual({ address: options.listen, credentials, implementations, log }),
    );
    for (const { name, public: front } of services) {
      const settings = { address: options.listenPublic, credentials, log };
      const publicAddress =
        front && (await open(options.listenPublic, listenPublic({ ...settings, ...front }, front.onRequest)));
      await announceEndpoint(store, name, { address, ...(publicAddress && { publicAddress }) });
    }
    const { signal } = stopping;
    tasks.push(
      ...services.map(({ name, log, controllers }) =>
        lead({ store, log, holder, service: name, ...controllers }, signal),
      ),
      reportHealth(store, listeners, signal),
      trimHistory(store, log, signal),
    );
    return { address, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
