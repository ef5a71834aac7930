import { Life, type Machine, type MachineStatus, StatusReport } from "../../../../libs/api/index.js";
import { ProviderError } from "../../../../libs/backends/backend.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { Limiter, sleep, withDeadline } from "../../../../libs/base/waiting.js";
import { CONTAINER_TYPES, INSTANCE, isErrorValue } from "../../../../libs/model/machine/known-values.js";
import { BridgeRefused } from "../containers/bridges.js";
import type { ContainerHost } from "../containers/container-host.js";
import { type HubCalls, only, startContainer } from "../containers/container-start.js";
import type { ContainerRuntime } from "../containers/runtime.js";
import type { Gate } from "../gate.js";
import type { AgentLog } from "../log.js";
import type { Reconciler } from "../reconciler.js";

export type WorkerParts = Readonly<{
  machine: ContainerHost;
  reconciler: Reconciler;
  gate: Gate;
  log: AgentLog;
  /** Runs `work` on a new connection, because a new bridge may have broken the old one. */
  withHub<T>(work: (calls: HubCalls) => Promise<T>): Promise<T>;
}>;

/** One attempt to bring one container up to date. */
type ContainerJob = Readonly<{ name: string; calls: HubCalls; signal: AbortSignal }>;

const MAX_CONCURRENT = 4;
const RETRY_MS = 10_000;
const MAX_FAILED_STARTS = 11;
const ATTEMPT_TIMEOUT_MS = 1_800_000;
const NO_RUNTIME = "its runtime does not answer";

/** Resolves to the machine as it is after the report. */
async function reportStatus(
  { name, calls, signal }: ContainerJob,
  value: string,
  message = "",
): Promise<Machine | undefined> {
  const items = [{ machine: name, status: StatusReport.fromPartial({ value, message }) }];
  return only(await calls.api.setInstanceStatuses({ project: "", items }, signal)).machine;
}

function isPermanent(error: unknown): boolean {
  return error instanceof BridgeRefused || (error instanceof ProviderError && error.terminal);
}

/** Destroys the container of a machine that is being released. Resolves to whether it is gone. */
async function release(
  job: ContainerJob,
  uid: string,
  status: MachineStatus,
  runtime: ContainerRuntime | undefined,
): Promise<boolean> {
  if (status.instance?.value === INSTANCE.released) return true;

  let failure = "";
  if (runtime) failure = await runtime.stop(uid, job.signal).then(() => "", messageOf);
  else if (status.instanceId !== "") failure = NO_RUNTIME;

  await reportStatus(job, failure ? INSTANCE.releasing : INSTANCE.released, failure);
  return failure === "";
}

/**
 * Starts and destroys the containers of one host. The assignment has a version for each container, which changes when
 * the container needs attention, and the provisioner says what it should be.
 */
export class ContainerWorker {
  readonly #parts: WorkerParts;
  readonly #limiter = new Limiter(MAX_CONCURRENT);
  readonly #networkLock = new Limiter(1);
  /** The version at which each container last needed nothing more. */
  readonly #settled = new Map<string, string>();
  readonly #busy = new Map<string, Promise<void>>();
  /** How often each busy container has failed to start at its current version. */
  readonly #failedStarts = new Map<string, number>();

  constructor(parts: WorkerParts) {
    this.#parts = parts;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { reconciler } = this.#parts;
    while (!signal.aborted) {
      this.#dispatch(reconciler.assignment?.containers ?? {}, signal);
      await reconciler.assigned.wait(Number.POSITIVE_INFINITY, signal);
    }
    await Promise.all(this.#busy.values());
  }

  #dispatch(versions: Readonly<Record<string, string>>, signal: AbortSignal): void {
    for (const name of this.#settled.keys()) {
      if (!Object.hasOwn(versions, name)) this.#settled.delete(name);
    }
    for (const [name, version] of Object.entries(versions)) {
      if (this.#settled.get(name) !== version && !this.#busy.has(name))
        this.#busy.set(name, this.#settle(name, signal));
    }
  }

  #versionOf(name: string): string | undefined {
    return this.#parts.reconciler.assignment?.containers[name];
  }

  /** Works on one container until it has reached its current version or has left the assignment. */
  async #settle(name: string, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const version = this.#versionOf(name);
      if (version === undefined || this.#settled.get(name) === version) break;

      const isDone = await this.#attempt(name, signal);
      if (isDone) this.#settled.set(name, version);
      if (isDone || this.#versionOf(name) !== version) this.#failedStarts.delete(name);
      else await sleep(RETRY_MS, signal);
    }
    this.#failedStarts.delete(name);
    this.#busy.delete(name);
  }

  /** Resolves to whether the container needs nothing more. */
  async #attempt(name: string, stop: AbortSignal): Promise<boolean> {
    const { reconciler, gate, log, withHub } = this.#parts;
    if (reconciler.assignment && gate.isReadOnly(reconciler.assignment)) return false;

    const reconcile = (signal: AbortSignal): Promise<boolean> =>
      withHub((calls) => this.#reconcile({ name, calls, signal }));
    try {
      return await this.#limiter.run(() => withDeadline(stop, ATTEMPT_TIMEOUT_MS, reconcile));
    } catch (error) {
      if (stop.aborted) return false;
      log.warn({ container: name, error: messageOf(error) }, "cannot look after a container; still trying");
      return false;
    }
  }

  async #reconcile(job: ContainerJob): Promise<boolean> {
    const { name, calls, signal } = job;
    const runtimes = await this.#reportRuntimes(job);
    const { machine } = only(await calls.api.getMachines({ project: "", machines: [name] }, signal));
    const { metadata, spec, status } = machine ?? {};
    if (!metadata || !status) return true;

    const runtime = runtimes.get(spec?.container?.type ?? "");
    if (status.releasing) return release(job, metadata.uid, status, runtime);
    if (status.life !== Life.ALIVE || status.instanceId !== "" || isErrorValue(status.instance?.value)) return true;

    if (status.instance?.value !== INSTANCE.provisioning) {
      // After this report, the provisioner waits for this agent before it removes the machine's record.
      const claimed = await reportStatus(job, INSTANCE.provisioning);
      if (claimed?.status?.life !== Life.ALIVE) return false;
    }
    return this.#start(job, status, runtime);
  }

  async #start(job: ContainerJob, status: MachineStatus, runtime: ContainerRuntime | undefined): Promise<boolean> {
    const { name, calls, signal } = job;
    try {
      if (runtime === undefined) throw new Error(NO_RUNTIME);
      const parts = { ...calls, runtime, machine: this.#parts.machine, networkTurns: this.#networkLock };
      const info = await startContainer(name, status.nonce, parts, signal);
      only(await calls.api.setInstanceInfo({ project: "", items: [info] }, signal));
      return true;
    } catch (error) {
      const failedStarts = (this.#failedStarts.get(name) ?? 0) + 1;
      this.#failedStarts.set(name, failedStarts);
      if (failedStarts >= MAX_FAILED_STARTS || isPermanent(error)) {
        await reportStatus(job, INSTANCE.failed, `cannot start it, and has stopped trying: ${messageOf(error)}`);
        return true;
      }

      const retryAt = new Date(Date.now() + RETRY_MS).toISOString();
      await reportStatus(job, INSTANCE.provisioning, `cannot start it: ${messageOf(error)}; next try at ${retryAt}`);
      return false;
    }
  }

  /** Tells the provisioner which container runtimes work on this host, and resolves to them by type. */
  async #reportRuntimes({ calls: { api, host }, signal }: ContainerJob): Promise<Map<string, ContainerRuntime>> {
    const { settings } = await api.getContainerManagerConfig({ project: "", type: "" }, signal);
    const runtimes = new Map<string, ContainerRuntime>();
    for (const type of CONTAINER_TYPES) {
      const runtime = await this.#parts.machine.runtime(type, settings.owner ?? "");
      const description = await runtime?.describe(signal).catch(() => undefined);
      if (runtime && description) runtimes.set(type, runtime);
    }

    const items = [{ machine: host, names: [...runtimes.keys()] }];
    only(await api.setSupportedContainers({ project: "", items }, signal));
    return runtimes;
  }
}
