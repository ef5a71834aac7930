// An external provider with real agents on simulated hosts. fake-cloud.ts has one that only keeps records.
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Server, ServerCredentials, status } from "@grpc/grpc-js";
import { Instance, ProviderServiceService } from "../../libs/api/index.js";
import { stopper } from "../../libs/base/waiting.js";
import { runAgent } from "../../services/node-agent/agent/agent.js";
import { StateFolder } from "../../services/node-agent/agent/state-folder.js";
import { simulatedSystem } from "../../services/node-agent/agent/system/simulated-system.js";
import { documents, profile, resource } from "./manifests.js";
import { scratch } from "./scratch.js";

/** A plain cluster of the class that `Cloud.manifest` declares. */
export const clusterOf = (name, replicas) =>
  resource("Cluster", name, { class: "web", workers: { deployments: [{ name: "web", class: "server", replicas }] } });

/** Makes a simulated host report the facts of a real one. */
export function disguisedAsReal(system) {
  return { ...system, facts: async () => ({ ...(await system.facts()), simulated: false, cgroupVersion: 2 }) };
}

/**
 * The agents all run in the test's process. They therefore outlive oakum's processes, cost those no time or memory,
 * and can be counted without asking oakum.
 */
export class Cloud {
  /** The running instances, by the uid of their machine. */
  instances = new Map();
  /** Called before and after each start and stop. A call fails if this returns true. */
  fails = () => false;
  /** Whether a start is answered only once its agent is connected, so that `maxParallel` bounds the boots. */
  awaitsBoot = false;
  /** How often the agents look for drift. They use their default if this is not set. */
  recheckMs;
  /** Whether the hosts hide from oakum that they are simulated. */
  passesForReal = false;
  /** The number of instances that were ever started. */
  made = 0;
  /** The number of calls so far, of any kind. */
  calls = 0;
  #server = new Server();
  #lastTurn = Promise.resolve();
  // The state is kept in memory if possible, because real hosts would not have to share one disk.
  #folder = scratch(existsSync("/dev/shm") ? "/dev/shm" : undefined);

  async start() {
    const reliably =
      (work) =>
      async ({ request }, reply) => {
        this.calls++;
        reply(null, await work(request));
      };
    const unreliably =
      (work) =>
      async ({ request }, reply) => {
        this.calls++;
        const response = this.fails() ? undefined : await work(request);
        if (response && !this.fails()) reply(null, response);
        else reply({ code: status.UNAVAILABLE, details: "the cloud is having a bad day" });
      };
    this.#server.addService(ProviderServiceService, {
      describe: reliably(() => ({ zones: ["a", "b", "c"], resourceKinds: [] })),
      listInstances: reliably(() => ({ instances: [...this.instances.values()].map(({ reported }) => reported) })),
      startInstance: unreliably(({ spec }) => this.#startInstance(spec)),
      stopInstance: unreliably(({ machineUid }) => this.#stopInstance(machineUid)),
    });
    this.port = await new Promise((resolve, reject) =>
      this.#server.bindAsync("127.0.0.1:0", ServerCredentials.createInsecure(), (error, port) =>
        error ? reject(error) : resolve(port),
      ),
    );
    return this;
  }

  /** Returns a manifest with the Provider, and the class `web` with a profile like the example's. */
  manifest(provider = {}) {
    const external = { address: `127.0.0.1:${this.port}`, plaintext: true };
    const server = { name: "server", machine: { provider: "cloud" }, profiles: ["web"] };
    return documents(
      resource("Provider", "cloud", { type: "external", external, ...provider }),
      profile({
        packages: { "nginx-light": {} },
        files: { "/var/www/html/index.html": { content: "Managed by oakum\n" } },
        services: { nginx: { state: "running" } },
        firewall: { allow: { http: { ports: [80] }, metrics: { ports: [9100], fromCluster: true } } },
      }),
      resource("ClusterClass", "web", { provisioner: "plain", workers: { deployments: [server] } }),
    );
  }

  async #startInstance({ machineUid, name, zone, boot }) {
    if (!this.instances.has(machineUid)) {
      const id = `i-${++this.made}`;
      const addresses = [`2001:db8::${(this.made >> 16).toString(16)}:${(this.made & 0xffff).toString(16)}`];
      const instance = { name, boot, reported: Instance.fromPartial({ id, machineUid, zone, addresses }) };
      instance.stateDir = join(this.#folder, id);
      mkdirSync(instance.stateDir);
      this.instances.set(machineUid, instance);
      this.#boot(instance);
    }
    const { reported, connected } = this.instances.get(machineUid);
    if (this.awaitsBoot) await connected;
    return reported;
  }

  #boot(instance) {
    const { name, boot, stateDir } = instance;
    const halting = stopper();
    const findHub = () => this.#turnToDial().then(() => ({ address: boot.hub, publicAddress: boot.publicHub }));
    const log = { warn() {} };
    // The agent logs the hub's address once it is connected.
    instance.connected = new Promise((resolve) => {
      log.info = ({ hub }) => {
        if (hub) resolve();
      };
    });

    const agent = { folder: new StateFolder(stateDir), joinToken: boot.joinToken, findHub, log };
    instance.system ??= simulatedSystem(name).then((system) => (this.passesForReal ? disguisedAsReal(system) : system));
    const running = instance.system.then((system) =>
      runAgent({ ...agent, system, recheckMs: this.recheckMs }, halting.signal),
    );
    instance.halt = () => {
      halting.abort();
      return running;
    };
  }

  /**
   * Lets one agent dial in each turn of the event loop. Real hosts have a core each, but these share a thread, on which
   * thousands that dial at once would starve those that are connected.
   */
  #turnToDial() {
    this.#lastTurn = this.#lastTurn.then(() => new Promise(setImmediate));
    return this.#lastTurn;
  }

  async #stopInstance(machineUid) {
    const instance = this.instances.get(machineUid);
    if (instance === undefined) return {};
    this.instances.delete(machineUid);
    await instance.halt();
    rmSync(instance.stateDir, { recursive: true, force: true, maxRetries: 3 });
    return {};
  }

  async stopAgents() {
    await Promise.all([...this.instances.values()].map(({ halt }) => halt()));
  }

  async restartAgents() {
    const instances = [...this.instances];
    await this.stopAgents();
    for (const [uid, instance] of instances) {
      // Oakum may have stopped an instance in the meantime.
      if (this.instances.has(uid)) this.#boot(instance);
    }
  }

  async stop() {
    this.#server.forceShutdown();
    await Promise.all([...this.instances.keys()].map((uid) => this.#stopInstance(uid)));
  }
}
