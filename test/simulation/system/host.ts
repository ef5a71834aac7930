// A machine: the agent's own reconciler, gate and drivers on a simulated system, with its state kept in memory.
import { deepEqual } from "fast-equals";
import { HostSpec, SimulatedSettings } from "../../../libs/api/index.js";
import { kinds } from "../../../libs/api/kinds.js";
import { sleep, stopper, withDeadline } from "../../../libs/base/waiting.js";
import { generateKey, publicKeyOf } from "../../../libs/pki/keys.js";
import { answer } from "../../../services/node-agent/agent/answers.js";
import { Gate } from "../../../services/node-agent/agent/gate.js";
import { simulatedNode } from "../../../services/node-agent/agent/kubernetes/simulated-node.js";
import { Reconciler } from "../../../services/node-agent/agent/reconciler.js";
import { StateFolder } from "../../../services/node-agent/agent/state-folder.js";
import { simulatedSystem } from "../../../services/node-agent/agent/system/simulated-system.js";
import { Process } from "./scheduler.js";

const publicKey = publicKeyOf(generateKey());
const NO_HOLD = HostSpec.create();
const NO_FAULTS = SimulatedSettings.create();

class MemoryFolder extends StateFolder {
  localHold = () => NO_HOLD;
  keepPermitted = async (state) => Object.assign(this, { lastPermitted: state });
}

export class Host {
  process = new Process("");
  #world;
  #joinToken;
  #folder = new MemoryFolder("/");
  #outcomes = new Map();
  #listeners = new Set();
  #system;
  #assignment;
  #caller;
  #hangUp = () => {};

  constructor(world, name, joinToken) {
    this.#world = world;
    this.name = name;
    this.#joinToken = joinToken;
    this.power(true);
  }

  power(up) {
    this.isUp = up;
    if (!up) {
      this.#world.invariants.switchedOff(this.name);
      this.#world.safety.forfeit(this.name);
    }
    this.restartAgent();
    if (this.#world.kubernetes.note(this.name, { up }, Date.now())) this.#world.cloud.kubernetesChanged();
  }

  restartAgent() {
    const { scheduler, dice } = this.#world;
    this.process.kill();
    this.#hangUp();
    if (!this.isUp) return;
    this.process = Object.assign(new Process(this.name), { skewMs: this.process.skewMs });
    scheduler.after(dice.below(3_000), this.process, () => this.#runAgent());
  }

  cutOff(forMs) {
    this.process.cutOffUntilMs = this.#world.scheduler.nowMs + forMs;
    this.#hangUp();
  }

  kubernetesChanged() {
    for (const listener of this.#listeners) this.#world.network.send(this.process, listener);
  }

  async #openSystem() {
    const system = await simulatedSystem(this.name);
    this.web.runOn(system);
    const { act } = system.services;
    system.services.act = async (action, unit) => {
      if (action === "restart") this.#world.invariants.restarting(this.name, unit);
      await sleep(this.#world.dice.below(2_000));
      this.#world.safety.restarting(this);
      await act(action, unit);
    };
    return system;
  }

  #openKubernetes(system) {
    const { kubernetes: model, cloud, invariants, dice } = this.#world;
    this.#listeners = new Set();
    const cluster = { model, listeners: this.#listeners, changed: async () => cloud.kubernetesChanged() };
    const node = simulatedNode(this.name, system, { cluster, faults: () => NO_FAULTS });
    async function run(operation, ...rest) {
      await sleep(dice.below(1_500));
      invariants.operating(operation.node);
      const output = await node.run(operation, ...rest);
      await sleep(dice.below(1_500));
      return output;
    }
    return { ...node, run };
  }

  /**
   * Stands in for the journal on disk. Outcomes outlast a restart of the agent, and unfinished work is then run again.
   */
  #openJournal() {
    const running = new Map();
    const record = (id, outcome) => {
      this.#outcomes.set(id, outcome);
      return outcome;
    };
    const run = (id, work) =>
      work().then(
        (output) => record(id, { output, error: "" }),
        ({ message }) => record(id, { output: "", error: message }),
      );
    return {
      once: (id, _description, work) => {
        if (this.#outcomes.has(id)) return this.#outcomes.get(id);
        if (!running.has(id)) running.set(id, run(id, work));
        return running.get(id);
      },
    };
  }

  async #runAgent() {
    const { services, database, log, dice } = this.#world;
    this.#system ??= await this.#openSystem();
    const system = this.#system;
    const folder = this.#folder;
    const { signal } = stopper();
    const gate = new Gate(folder, system.notes, folder.lastPermitted);
    const probeHub = { accepts: async () => true, answers: async () => true };
    const reconciler = new Reconciler({ system, folder, gate, log, probeHub });
    const parts = {
      system,
      folder,
      reconciler,
      kubernetes: this.#openKubernetes(system),
      journal: this.#openJournal(),
    };
    if (this.#assignment) reconciler.assign(this.#assignment);
    void reconciler.run(signal);
    const hello = { facts: await system.facts(), runId: String(dice.below(2 ** 30)) };
    const request = { token: this.#joinToken, publicKey, facts: hello.facts };
    for (;;) {
      if (!this.#caller) {
        const enrolled = await services.call("node-agent", "enrol", request).catch(() => undefined);
        if (enrolled) this.#caller = { type: "agent", ...database.get(kinds.host, this.name)?.metadata };
      }
      if (this.#caller) await withDeadline(signal, Infinity, (ended) => this.#attach(parts, hello, ended, signal));
      await sleep(500 + dice.below(4_000));
    }
  }

  /** Holds one stream to the hub, until either side hangs up. */
  async #attach(parts, hello, ended, stop) {
    const { network, services } = this.#world;
    const hub = services.processes["node-agent"];
    if (!hub.calls || network.isCutOff(hub) || network.isCutOff(this.process)) return;
    const toHub = network.pipe(hub);
    const fromHub = network.pipe(this.process);
    const hangUp = () => {
      hub.onDeath.delete(hangUp);
      toHub.close();
      fromHub.close();
    };
    this.#hangUp = hangUp;
    hub.onDeath.add(hangUp);
    network.send(hub, () => {
      const call = { caller: this.#caller, signal: stopper().signal };
      hub.calls.attach(toHub.messages, call, async (response) => fromHub.send(response)).then(hangUp, hangUp);
    });
    const send = ($case, value) => {
      toHub.send({ message: { $case, value } });
      // The network sometimes delivers a message twice.
      if ($case !== "hello" && network.oneIn(20)) toHub.send({ message: { $case, value } });
    };
    send("hello", hello);
    for await (const { message } of fromHub.messages) {
      if (message.$case === "welcome") void keepReporting(parts, hello.facts, send, ended);
      if (message.$case === "question") void answer(message.value, parts, stop).then((value) => send("answer", value));
      if (message.$case !== "assignment") continue;
      this.#assignment = message.value;
      parts.reconciler.assign(message.value);
    }
  }
}

async function keepReporting({ reconciler, kubernetes }, facts, send, signal) {
  kubernetes.onChange(() => reconciler.changed.wake(), signal);
  let sent;
  while (!signal.aborted) {
    const nextChange = reconciler.changed.wait(Infinity, signal);
    const report = reconciler.takeReport();
    if (report) {
      Object.assign(report.status, { facts, kubernetes: await kubernetes.status() });
      if (!deepEqual(report, sent)) send("report", report);
      sent = { ...report, done: [] };
    }
    await nextChange;
  }
}
