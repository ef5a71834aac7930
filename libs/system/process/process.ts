import { hostname } from "node:os";
import { ProvisionerServiceService } from "../../api/index.js";
import { type Address, formatAddress, isWildcard } from "../../base/address.js";
import { messageOf } from "../../base/errors.js";
import { sleep, stopper } from "../../base/waiting.js";
import { lead } from "../../controller/leadership.js";
import type { Credentials } from "../../pki/identity.js";
import { type Listener, listenMutual, listenPublic } from "../../rpc/listeners.js";
import { relay } from "../../rpc/relay.js";
import { forgetEvents } from "../../store/events.js";
import { forgetReplicas } from "../../store/replicas.js";
import type { Store } from "../../store/store.js";
import type { Logger } from "../../telemetry/log.js";
import { firstExpiry, observe } from "../../telemetry/metrics.js";
import { systemService } from "../handlers.js";
import { StoreGatekeeper } from "../installation/gatekeeper.js";
import type { Installation } from "../installation/installation.js";
import { DatabaseHealth, withoutWaitingForDatabase } from "./database-health.js";
import { Peers, type ServiceName } from "./peers.js";
import { HEARTBEAT_MS, Heartbeat } from "./replicas.js";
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
const KEEP_REPLICAS_MS = 86_400_000;

async function trimHistory({ changes, bulkSql }: Store, log: Logger, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    await Promise.all([
      changes.compact(KEEP_CHANGES_MS),
      forgetEvents(bulkSql, KEEP_EVENTS_MS),
      forgetReplicas(bulkSql, KEEP_REPLICAS_MS),
    ]).catch((error: unknown) => log.warn({ error: messageOf(error) }, "cannot trim old changes and events"));
    await sleep(KEEP_CHANGES_MS / 3, signal);
  }
}

function observeInstallation(installation: Installation, gatekeeper: StoreGatekeeper, signal: AbortSignal): void {
  observe("paused_after_restore", signal, () => [[Number(installation.isPaused)]]);
  observe("last_backup_timestamp_seconds", signal, () => [
    [Number(installation.record.status.lastBackupAt ?? 0) / 1_000],
  ]);
  observe("certificate_expiry_timestamp_seconds", signal, () => [
    ...firstExpiry("ca", [installation.authority.expiresAt]),
    // One that has ended needs no more warning.
    ...firstExpiry(
      "identity",
      gatekeeper.identities.map(({ spec }) => spec.expiresAt).filter((end) => Number(end) > Date.now()),
    ),
  ]);
}

/** Serves one or more services on one port, and runs their controllers. */
export async function startProcess(options: ProcessOptions): Promise<RunningProcess> {
  const { store, installation, log, dataDir, holder } = options;
  const reachedAs = ({ host }: Address): string => options.advertise ?? (isWildcard(host) ? hostname() : host);
  const name = options.services.size === 1 ? [...options.services.keys()].join() : "oakum";
  const hostNames = [options.listen, options.listenPublic]
    .flatMap((address) => [address.host, reachedAs(address)])
    .filter((host) => !isWildcard(host));
  function issue(): Credentials {
    const { authority, trusted } = installation;
    return { ...authority.issue({ type: "service", name }, hostNames), ca: trusted };
  }
  const stopping = stopper();
  const { signal } = stopping;
  const peers = new Peers(store, issue());
  const gatekeeper = new StoreGatekeeper(store, installation, log, signal);
  const heartbeat = new Heartbeat(options);
  const services = [...options.services].map(([name, make]) => {
    const context = { store, installation, peers, dataDir, log: log.child({ service: name }) };
    return { name, log: context.log, ...make(context) };
  });

  const listeners: Listener[] = [];
  const health = new DatabaseHealth(store, log, (isServing) => {
    for (const listener of listeners) listener.setServing(isServing);
  });
  const tasks: Promise<void>[] = [gatekeeper.run()];
  async function stop(): Promise<void> {
    stopping.abort();
    const ended = Promise.all([...tasks, ...listeners.map((listener) => listener.close())]);
    await withoutWaitingForDatabase(
      store,
      ended.then(() => heartbeat.beat(0, 0).catch(() => undefined)),
    );
    peers.close();
  }
  async function open(address: Address, listening: Promise<Listener>): Promise<string> {
    const listener = await listening;
    listeners.push(listener);
    return formatAddress({ host: reachedAs(address), port: listener.port });
  }
  /** Takes up new CAs, and then says so. Resolves to the revision that it has reached. */
  async function report(): Promise<number> {
    const { revision } = installation.record.metadata;
    if (installation.trusted !== peers.credentials.ca) {
      peers.use(issue());
      for (const listener of listeners) listener.use(peers.credentials);
    }
    // Health follows the database, without which no call can be answered.
    await health.judgeBy(heartbeat.beat(revision));
    return revision;
  }
  async function keepReporting(): Promise<void> {
    while (!signal.aborted)
      if ((await report()) === installation.record.metadata.revision)
        await installation.changed.wait(HEARTBEAT_MS, signal);
  }

  try {
    const system = systemService(store, installation, gatekeeper, services.find(({ planner }) => planner)?.planner);
    const implementations = [system, ...services.flatMap((service) => service.implementations)];
    // Agents reach only the hub, and the command line only topology.
    if (!options.services.has("provisioner"))
      implementations.push(relay(ProvisionerServiceService, () => peers.connect("provisioner")));
    const common = { credentials: peers.credentials, log, gatekeeper };
    const address = await open(options.listen, listenMutual({ ...common, address: options.listen, implementations }));
    for (const { name, public: front } of services) {
      const settings = { ...common, address: options.listenPublic };
      const publicAddress =
        front && (await open(options.listenPublic, listenPublic({ ...settings, ...front }, front.onRequest)));
      heartbeat.endpoints.set(name, { address, ...(publicAddress && { publicAddress }) });
    }
    await report();
    observeInstallation(installation, gatekeeper, signal);
    tasks.push(
      ...services.map(({ name, log, controllers }) =>
        lead({ store, log, holder, service: name, ...controllers }, signal),
      ),
      ...services.flatMap((service) => service.run?.(signal) ?? []),
      keepReporting(),
      trimHistory(store, log, signal),
    );
    return { address, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
