import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { Instance, type InstanceSpec, type Provider, SimulatedSettings } from "../../../../libs/api/index.js";
import { keyOf, type Whole } from "../../../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../../../libs/api/labels.js";
import { durationMs } from "../../../../libs/api/units.js";
import { type Backend, instanceIdFor, ProviderError, RESOURCE_KINDS } from "../../../../libs/backends/backend.js";
import { sha256 } from "../../../../libs/base/digest.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { namesIn, readJson, replaceFile } from "../../../../libs/base/files.js";
import { sleep, stopper, untilAborted } from "../../../../libs/base/waiting.js";
import type { Endpoint } from "../../../../libs/rpc/endpoint.js";
import type { SimulatedSurroundings } from "../../../../libs/simulator/shared-cluster.js";
import { SharedCluster } from "../../../../libs/simulator/shared-cluster.js";
import type { ClusterContents } from "../../../../libs/simulator/simulated-cluster.js";
import type { Logger } from "../../../../libs/telemetry/log.js";
import { inTrace } from "../../../../libs/telemetry/spans.js";
import type { ProviderAccess, ProviderDriver, RunSimulatedAgent } from "../driver.js";
import { addressFor, SimulatedResources } from "./resources.js";

/** What is stored about an instance in its folder. */
type InstanceRecord = Readonly<{
  owner: string;
  machineUid: string;
  zone: string;
  hostname: string;
  joinToken: string;
  address: string;
  /** The key of its Provider. */
  provider: string;
  /** The key of its Cluster. The name in it is empty if the machine is in none. */
  cluster: string;
}>;

const ID_PREFIX = "simulated";

function instanceOf({ machineUid, zone, address }: InstanceRecord): Instance {
  return Instance.fromPartial({ id: instanceIdFor(ID_PREFIX, machineUid), machineUid, zone, addresses: [address] });
}

/** Each instance is a folder, which outlives this process, and an agent that runs inside this process. */
export class SimulatedDriver implements ProviderDriver {
  readonly downloadsAgent = false;
  readonly supplyAddress = addressFor;
  readonly #folder: string;
  readonly #findHub: () => Promise<Endpoint>;
  readonly #runAgent: RunSimulatedAgent;
  readonly #log: Logger;
  readonly #instances = new Map<string, InstanceRecord>();
  /** The function that stops each running agent, by its instance's id. */
  readonly #agents = new Map<string, () => Promise<void>>();
  /** The settings of each Provider, by its key. */
  readonly #settings = new Map<string, SimulatedSettings>();
  readonly #clusters = new Map<string, Promise<SharedCluster>>();
  /** Resolves once the instances of an earlier run have been read from disk. */
  #resumed: Promise<void> = Promise.resolve();

  constructor(folder: string, findHub: () => Promise<Endpoint>, runAgent: RunSimulatedAgent, log: Logger) {
    this.#folder = folder;
    this.#findHub = findHub;
    this.#runAgent = runAgent;
    this.#log = log;
  }

  async open(access: ProviderAccess): Promise<Backend> {
    await this.#resumed;
    const { owner } = access;
    return {
      describe: async () => ({ zones: [], resourceKinds: [...RESOURCE_KINDS] }),
      start: (spec, signal) => this.#start(access, spec, signal),
      stop: (machineUid) => this.#stop(owner, machineUid),
      list: async () => [...this.#instances.values()].filter((record) => record.owner === owner).map(instanceOf),
      resources: new SimulatedResources(join(this.#folder, `resources-${sha256(owner).slice(0, 32)}`)),
    };
  }

  /** The agents run inside this process. */
  hasRemoteHosts(): boolean {
    return false;
  }

  /** After a restart, agents are started only here, once it is known which of them are set to be down. */
  async applySettings({ metadata, spec }: Whole<Provider>): Promise<void> {
    await this.#resumed;
    this.#settings.set(keyOf(metadata), spec.simulated ?? SimulatedSettings.create());
    for (const [id, record] of this.#instances) {
      if (record.provider === keyOf(metadata)) await this.#applyFaults(id, record);
    }
  }

  /** Throws the failure that the Provider's settings prescribe for this start, if any. */
  #checkFaults(provider: Whole<Provider>, id: string, { zone, constraints }: InstanceSpec): void {
    const { failingZones, maxCores, capacity } = provider.spec.simulated ?? SimulatedSettings.create();
    if (failingZones.includes(zone) && !this.#instances.has(id)) {
      throw new ProviderError("InsufficientResources", `zone ${zone} is set to fail`);
    }
    if (maxCores > 0 && (constraints?.cores ?? 0) > maxCores) {
      throw new ProviderError("InvalidConfiguration", `no instance has more than ${maxCores} cores`);
    }
    if (capacity === 0) return;
    const providerKey = keyOf(provider.metadata);
    const others = [...this.#instances].filter(
      ([otherId, record]) => otherId !== id && record.provider === providerKey,
    );
    if (others.length >= capacity) {
      throw new ProviderError("InsufficientResources", `all ${capacity} instances are in use`, false);
    }
  }

  async #start({ provider, owner }: ProviderAccess, spec: InstanceSpec, signal: AbortSignal): Promise<Instance> {
    const { machineUid, project, zone } = spec;
    const id = instanceIdFor(ID_PREFIX, machineUid);
    this.#checkFaults(provider, id, spec);

    const record: InstanceRecord = this.#instances.get(id) ?? {
      owner,
      machineUid,
      zone,
      hostname: spec.name,
      joinToken: spec.boot?.joinToken ?? "",
      address: addressFor(machineUid),
      provider: keyOf(provider.metadata),
      cluster: keyOf({ project, name: spec.tags[CLUSTER_LABEL] ?? "" }),
    };
    this.#instances.set(id, record);
    await mkdir(join(this.#folder, id), { recursive: true, mode: 0o700 });
    await replaceFile(join(this.#folder, id, "instance.json"), JSON.stringify(record));

    await sleep(durationMs(provider.spec.simulated?.startDelay), signal);
    signal.throwIfAborted();
    await this.#applyFaults(id, record);
    return instanceOf(record);
  }

  async #stop(owner: string, machineUid: string): Promise<void> {
    const id = instanceIdFor(ID_PREFIX, machineUid);
    const record = this.#instances.get(id);
    if (record && record.owner !== owner) return;
    this.#instances.delete(id);
    await this.#agents.get(id)?.();
    if (record) await this.#leaveCluster(record);
    await rm(join(this.#folder, id), { recursive: true, force: true });
  }

  /** Takes an instance's node down, and deletes the simulated cluster if that was its last. */
  async #leaveCluster(record: InstanceRecord): Promise<void> {
    await this.#setNodeUp(record, false);
    const hasOthers = [...this.#instances.values()].some(({ cluster }) => cluster === record.cluster);
    if (hasOthers) return;
    this.#clusters.delete(record.cluster);
    await rm(this.#clusterPath(record), { force: true });
  }

  async run(signal: AbortSignal): Promise<void> {
    this.#resumed = this.#resume();
    await this.#resumed;
    await untilAborted(signal);
    this.#instances.clear();
    await Promise.all([...this.#agents.values()].map((halt) => halt()));
  }

  async #resume(): Promise<void> {
    const names = await namesIn(this.#folder);
    for (const id of names.filter((name) => name.startsWith(`${ID_PREFIX}-`))) {
      const record = await readJson<InstanceRecord>(join(this.#folder, id, "instance.json"));
      if (record) this.#instances.set(id, record);
    }
  }

  #clusterPath({ cluster }: InstanceRecord): string {
    return join(this.#folder, `cluster-${sha256(cluster).slice(0, 16)}.json`);
  }

  #clusterOf(record: InstanceRecord): Promise<SharedCluster> {
    const path = this.#clusterPath(record);
    const cluster =
      this.#clusters.get(record.cluster) ??
      readJson<ClusterContents>(path).then((contents) => new SharedCluster(path, contents));
    this.#clusters.set(record.cluster, cluster);
    return cluster;
  }

  async #setNodeUp(record: InstanceRecord, up: boolean): Promise<void> {
    const cluster = await this.#clusterOf(record);
    if (cluster.model.note(record.hostname, { up }, Date.now())) await cluster.changed();
  }

  /** Starts or stops an instance's agent, as its provider's faults say. */
  async #applyFaults(id: string, record: InstanceRecord): Promise<void> {
    const faults = (): SimulatedSettings => this.#settings.get(record.provider) ?? SimulatedSettings.create();
    const isDead = faults().deadMachines.includes(record.hostname);
    const mustBeDown = (): boolean => isDead || faults().silentMachines.includes(record.hostname);
    if (mustBeDown()) await this.#agents.get(id)?.();
    await this.#setNodeUp(record, !isDead);

    const cluster = await this.#clusterOf(record);
    // The settings may have changed meanwhile, and the instance may have been stopped.
    if (mustBeDown() || this.#agents.has(id) || !this.#instances.has(id)) return;
    this.#startAgent(id, record, { cluster, faults });
  }

  #startAgent(id: string, { hostname, joinToken }: InstanceRecord, surroundings: SimulatedSurroundings): void {
    const halting = stopper();
    const level = this.#log.isLevelEnabled("debug") ? "debug" : "error";
    const log = this.#log.child({ simulatedHost: hostname }, { level });
    const agent = { stateDir: join(this.#folder, id), hostname, joinToken, findHub: this.#findHub, surroundings, log };
    // The agent outlasts the call that starts it, and must not stay in that call's trace.
    const running = inTrace("", () => this.#runAgent(agent, halting.signal)).catch((error: unknown) =>
      log.error(messageOf(error)),
    );
    this.#agents.set(id, async () => {
      halting.abort();
      await running;
      this.#agents.delete(id);
    });
  }
}
