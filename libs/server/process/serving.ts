import { hostname } from "node:os";
import { ProvisionerServiceService } from "../../api/index.js";
import { kinds } from "../../api/kinds.js";
import { type Address, formatAddress, isWildcard } from "../../base/address.js";
import { messageOf } from "../../base/errors.js";
import { sleep, stopper } from "../../base/waiting.js";
import { lead } from "../../controller/leadership.js";
import type { Credentials } from "../../pki/identity.js";
import { type Listener, listenMutual, listenPublic } from "../../rpc/listeners.js";
import { relay } from "../../rpc/relay.js";
import { forgetEvents } from "../../store/events.js";
import { forgetReplicas } from "../../store/replicas.js";
import { decodeRow, type Row } from "../../store/rows.js";
import type { Store } from "../../store/store.js";
import type { Logger } from "../../telemetry/log.js";
import { firstExpiry, observe } from "../../telemetry/metrics.js";
import { StoreGatekeeper } from "../installation/gatekeeper.js";
import type { Installation } from "../installation/installation.js";
import { HEARTBEAT_MS, Heartbeat } from "../installation/replicas.js";
import { type BackupSchedule, keepBackingUp } from "../installation/scheduled-backups.js";
import { Peers, type ServiceName } from "../peers.js";
import { DatabaseHealth } from "./database-health.js";
import { systemService } from "./handlers.js";
import type { Service, ServiceContext } from "./service.js";

export type ServingOptions = Readonly<{
  store: Store;
  installation: Installation;
  log: Logger;
  dataDir: string;
  services: ReadonlyMap<ServiceName, (context: ServiceContext) => Service>;
  listen: Address;
  listenPublic: Address;
  /** The name by which others reach this process, if that differs from the address that it listens on. */
  advertise: string | undefined;
  /** The name under which this process holds leases. It stays the same after a restart, and no other process has it. */
  holder: string;
  /** If this is unset, the process takes no backups. */
  backups?: BackupSchedule | undefined;
}>;

export interface Serving {
  /** The address at which clients reach the process. */
  readonly address: string;
  /** The listening addresses, with the actual ports if port 0 was asked for. */
  readonly boundAddresses: Pick<ServingOptions, "listen" | "listenPublic">;
  /** The uids of the identities that may call, as far as this process has seen. */
  validIdentities(): Set<string>;
  stop(): Promise<void>;
}

/** A running agent tries its hub again within 5 s, and the hub needs a moment to take calls. */
const AGENTS_CALL_WITHIN_MS = 8_000;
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

/** An identity that has expired already needs no more warning, so it is left out. */
function futureExpiries({ identities }: StoreGatekeeper): (Date | undefined)[] {
  return identities.map(({ spec }) => spec.expiresAt).filter((expiresAt) => Number(expiresAt) > Date.now());
}

function observeInstallation(installation: Installation, gatekeeper: StoreGatekeeper, signal: AbortSignal): void {
  observe("paused_after_restore", signal, () => [[Number(installation.isPaused)]]);
  observe("last_backup_timestamp_seconds", signal, () => [
    [Number(installation.record.status.lastBackupAt ?? 0) / 1_000],
  ]);
  observe("certificate_expiry_timestamp_seconds", signal, () => [
    ...firstExpiry("ca", [installation.authority.expiresAt]),
    ...firstExpiry("identity", futureExpiries(gatekeeper)),
  ]);
}

/**
 * Simulated hosts do not count, because they live in the data folder and know no more history than that folder does.
 */
async function hasRealHosts({ sql }: Store): Promise<boolean> {
  const rows = await sql<Row[]>`select revision, body from oakum.resources where kind = ${kinds.host.name} limit 100`;
  return rows.some((row) => !decodeRow(kinds.host, row).status.facts?.simulated);
}

export function processName({ services }: ServingOptions): string {
  return services.size === 1 ? [...services.keys()].join() : "oakum";
}

/** Serves one or more services on one port, and runs their controllers. */
export async function startServing(options: ServingOptions): Promise<Serving> {
  const { store, installation, log, dataDir, holder } = options;
  const reachedAs = ({ host }: Address): string => options.advertise ?? (isWildcard(host) ? hostname() : host);
  const name = processName(options);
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
    await Promise.all([...tasks, ...listeners.map((listener) => listener.close())]);
    await heartbeat.beat(0, 0).catch(() => undefined);
    peers.close();
  }

  const boundAddresses = { listen: options.listen, listenPublic: options.listenPublic };
  async function open(which: keyof typeof boundAddresses, listening: Promise<Listener>): Promise<string> {
    const listener = await listening;
    listeners.push(listener);
    boundAddresses[which] = { ...options[which], port: listener.port };
    return formatAddress({ host: reachedAs(options[which]), port: listener.port });
  }
  /**
   * Takes up any new CAs, and then sends a heartbeat. Returns the revision of the installation that it has reported.
   */
  async function report(): Promise<number> {
    const { revision } = installation.record.metadata;
    if (installation.trusted !== peers.credentials.ca) {
      peers.use(issue());
      for (const listener of listeners) listener.use(peers.credentials);
    }
    // Health follows the database, because no call can be answered without it.
    await health.judgeBy(heartbeat.beat(revision));
    return revision;
  }
  async function keepReporting(): Promise<void> {
    while (!signal.aborted) {
      const reported = await report();
      // If the installation has changed during the heartbeat, the next one is sent at once.
      if (reported === installation.record.metadata.revision) await installation.changed.wait(HEARTBEAT_MS, signal);
    }
  }

  try {
    const system = systemService(store, installation, gatekeeper, services.find(({ planner }) => planner)?.planner);
    const implementations = [system, ...services.flatMap((service) => service.implementations)];
    // Agents reach only the hub, and the command line only topology, so those pass the provisioner's calls on.
    if (!options.services.has("provisioner"))
      implementations.push(relay(ProvisionerServiceService, () => peers.connect("provisioner")));
    const common = { credentials: peers.credentials, log, gatekeeper };
    const address = await open("listen", listenMutual({ ...common, address: options.listen, implementations }));
    for (const { name, public: publicPart } of services) {
      const settings = { ...common, address: options.listenPublic };
      const publicAddress =
        publicPart && (await open("listenPublic", listenPublic({ ...settings, ...publicPart }, publicPart.onRequest)));
      heartbeat.endpoints.set(name, { address, ...(publicAddress && { publicAddress }) });
    }

    await report();
    observeInstallation(installation, gatekeeper, signal);
    // An agent may know that the database went back in time, so agents get time to call before anything acts on
    // providers.
    const headStartMs = !installation.isPaused && (await hasRealHosts(store)) ? AGENTS_CALL_WITHIN_MS : 0;
    tasks.push(
      ...services.map(async ({ name, log, controllers }) => {
        if (name !== "node-agent") await sleep(headStartMs, signal);
        await lead({ store, log, holder, service: name, ...controllers }, signal);
      }),
      ...services.flatMap((service) => service.run?.(signal) ?? []),
      keepReporting(),
      trimHistory(store, log, signal),
    );
    if (options.backups) tasks.push(keepBackingUp(options.backups, options, signal));
    const validIdentities = (): Set<string> =>
      new Set(gatekeeper.identities.filter(({ status }) => !status.suspended).map(({ metadata }) => metadata.uid));
    return { address, boundAddresses, validIdentities, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
