import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../../../libs/base/errors.js";
import { namesIn, readJson, replaceFile } from "../../../../libs/base/files.js";
import { sleep, stopper, untilAborted } from "../../../../libs/base/waiting.js";
import { durationMs } from "../../../../libs/manifest/units.js";
import type { Endpoint } from "../../../../libs/system/peers.js";
import type { Logger } from "../../../../libs/telemetry/log.js";
import { type Instance, instanceIdFor, type ProviderDriver, type StartRequest } from "../driver.js";

export type SimulatedAgent = Readonly<{
  stateDir: string;
  hostname: string;
  joinToken: string;
  findHub: () => Promise<Endpoint>;
  log: Logger;
}>;
export type RunSimulatedAgent = (agent: SimulatedAgent, signal: AbortSignal) => Promise<void>;

type InstanceRecord = Readonly<{ machineUid: string; hostname: string; joinToken: string; address: string }>;

/** From the IPv6 range that is reserved for documentation, so it is never a real host's. */
function addressFor(machineUid: string): string {
  const groups = machineUid.replaceAll("-", "").slice(0, 16).match(/.{4}/g) ?? [];
  return `2001:db8::${groups.join(":")}`;
}

/** Each instance is a folder, which outlives this process, and an agent that runs inside this process. */
export class SimulatedDriver implements ProviderDriver {
  readonly simulated = true;
  readonly #folder: string;
  readonly #findHub: () => Promise<Endpoint>;
  readonly #runAgent: RunSimulatedAgent;
  readonly #log: Logger;
  readonly #agents = new Map<string, () => Promise<void>>();
  #resumed: Promise<void> = Promise.resolve();

  constructor(folder: string, findHub: () => Promise<Endpoint>, runAgent: RunSimulatedAgent, log: Logger) {
    this.#folder = folder;
    this.#findHub = findHub;
    this.#runAgent = runAgent;
    this.#log = log;
  }

  async prepare(): Promise<void> {
    await mkdir(this.#folder, { recursive: true, mode: 0o700 });
  }

  async ensureInstance({ machine, provider, joinToken }: StartRequest, signal: AbortSignal): Promise<Instance> {
    await this.#resumed;
    const { uid, name } = machine.metadata;
    const settings = provider.spec.simulated;
    if (settings?.failingZones.includes(machine.status.zone))
      throw new Error(`zone ${machine.status.zone} is set to fail`);

    const id = instanceIdFor("simulated", uid);
    const record: InstanceRecord = { machineUid: uid, hostname: name, joinToken, address: addressFor(uid) };
    await mkdir(join(this.#folder, id), { recursive: true, mode: 0o700 });
    await replaceFile(join(this.#folder, id, "instance.json"), JSON.stringify(record));
    await sleep(durationMs(settings?.startDelay), signal);
    signal.throwIfAborted();
    this.#boot(id, record);
    return { id, addresses: [record.address] };
  }

  async destroyInstance(machineUid: string): Promise<void> {
    await this.#resumed;
    const id = instanceIdFor("simulated", machineUid);
    await this.#agents.get(id)?.();
    await rm(join(this.#folder, id), { recursive: true, force: true });
  }

  async run(signal: AbortSignal): Promise<void> {
    this.#resumed = this.#resume();
    await this.#resumed;
    await untilAborted(signal);
    await Promise.all([...this.#agents.values()].map((halt) => halt()));
  }

  async #resume(): Promise<void> {
    for (const id of await namesIn(this.#folder)) {
      const record = await readJson<InstanceRecord>(join(this.#folder, id, "instance.json"));
      if (record) this.#boot(id, record);
    }
  }

  #boot(id: string, { hostname, joinToken }: InstanceRecord): void {
    if (this.#agents.has(id)) return;
    const halting = stopper();
    const log = this.#log.child(
      { simulatedHost: hostname },
      { level: this.#log.isLevelEnabled("debug") ? "debug" : "error" },
    );
    const agent = { stateDir: join(this.#folder, id), hostname, joinToken, findHub: this.#findHub, log };
    const running = this.#runAgent(agent, halting.signal).catch((error: unknown) => log.error(messageOf(error)));
    this.#agents.set(id, async () => {
      halting.abort();
      await running;
      this.#agents.delete(id);
    });
  }
}
