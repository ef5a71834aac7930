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

  /** As the journal on disk: what has not ended is run again after a restart. */
  #openJournal() {
    const running = new Map();
    const keep = (id, outcome) => this.#outcomes.set(id, outcome) && outcome;
    const run = (id, work) =>
      work().then(
        (output) => keep(id, { output, error: "" }),
        ({ message }) => keep(id, { output: "", error: message }),
      );
    return {
      once: (id, _, work) => this.#outcomes.get(id) ?? running.get(id) ?? running.set(id, run(id, work)).get(id),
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
    for (; ; await sleep(500 + dice.below(4_000))) {
      const request = { token: this.#joinToken, publicKey, facts: hello.facts };
      if (!this.#caller && (await services.call("node-agent", "enrol", request).catch(() => undefined)))
        this.#caller = { type: "agent", ...database.get(kinds.host, this.name)?.metadata };
      if (this.#caller) await withDeadline(signal, Infinity, (ended) => this.#attach(parts, hello, ended, signal));
    }
  }

  async #attach(parts, hello, ended, stop) {
    const { network, services } = this.#world;
    const hub = services.processes["node-agent"];
    if (!hub.calls || network.isCutOff(hub) || network.isCutOff(this.process)) return;
    const up = network.pipe(hub);
    const down = network.pipe(this.process);
    const hangUp = () => {
      hub.onDeath.delete(hangUp);
      up.close();
      down.close();
    };
    this.#hangUp = hangUp;
    hub.onDeath.add(hangUp);
    network.send(hub, () => {
      const call = { caller: this.#caller, signal: stopper().signal };
      hub.calls.attach(up.messages, call, async (response) => down.send(response)).then(hangUp, hangUp);
    });
    const send = ($case, value) => {
      up.send({ message: { $case, value } });
      if ($case !== "hello" && network.oneIn(20)) up.send({ message: { $case, value } });
    };
    send("hello", hello);
    for await (const { message } of down.messages) {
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
  for (let sent; !signal.aborted; ) {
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
