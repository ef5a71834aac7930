// The simulation's provider. It keeps the provider contract, but its calls fail at random while there are faults.
import { Instance } from "../../../libs/api/index.js";
import { groupOf } from "../../../libs/api/labels.js";
import { ProviderError } from "../../../libs/backends/backend.js";
import { Host } from "./host.js";
import { Process } from "./scheduler.js";
import { WebService } from "./web-service.js";

export class Cloud {
  /** The running hosts, by the uid of their machine. */
  hosts = new Map();
  #process = new Process("the provider");
  #startedCount = 0;
  #origins = new Map();
  #world;

  constructor(world) {
    this.#world = world;
    const { network, scheduler } = world;
    // A call takes effect when it is made, whenever its answer comes: the contract has no way to call back a late
    // start.
    const call = (work) => async (request) => {
      if (network.isCutOff(scheduler.current) || network.oneIn(10)) throw new Error("the provider has a bad day");
      if (network.oneIn(20)) throw new ProviderError("InsufficientResources", "the zone is full");
      const result = work(request);
      return network.call(this.#process, async () => result);
    };
    this.backend = {
      describe: call(() => ({ zones: ["a", "b", "c"], resourceKinds: [] })),
      start: call((spec) => this.#start(spec)),
      stop: call((machineUid) => this.#stop(machineUid)),
    };
  }

  /**
   * Records a new machine's settings. The Machine itself may be gone by the time that a late call starts its instance.
   */
  recordMachine({ metadata, spec }) {
    const origin = { group: groupOf({ metadata }), cores: spec.constraints.cores, version: spec.versions?.kubelet };
    this.#origins.set(metadata.name, origin);
  }

  kubernetesChanged() {
    this.#world.invariants.kubernetesChanged();
    this.#world.safety.kubernetesChanged();
    for (const host of this.hosts.values()) host.kubernetesChanged();
  }

  #start({ machineUid, name, zone, boot }) {
    if (!this.hosts.has(machineUid)) {
      this.#world.invariants.starting(name);
      const number = ++this.#startedCount;
      const instance = Instance.fromPartial({
        id: `i-${number}`,
        machineUid,
        zone,
        addresses: [`2001:db8::${number}`],
      });
      const showsAllFlaws = number % 2 === 1;
      const host = new Host(this.#world, name, boot.joinToken);
      host.instance = instance;
      host.web = new WebService(this.#world, showsAllFlaws);
      host.origin = this.#origins.get(name);
      this.hosts.set(machineUid, host);
      this.#world.safety.started(host);
    }
    return this.hosts.get(machineUid).instance;
  }

  #stop(machineUid) {
    const host = this.hosts.get(machineUid);
    if (host) this.#world.safety.destroying(host);
    this.hosts.delete(machineUid);
    host?.power(false);
  }
}
