import { Life, type Machine, StatusReport } from "../../../../libs/api/index.js";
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
  /** On a new connection, as a bridge may have broken the old one. */
  withHub<T>(work: (calls: HubCalls) => Promise<T>): Promise<T>;
}>;

const AT_ONCE = 4;
const RETRY_MS = 10_000;
const MAX_TRIES = 11;
const DEADLINE_MS = 1_800_000;

/** Starts and destroys the containers of one host. The hub says when one needs a look, and the provisioner what it is. */
export class ContainerWorker {
  readonly #parts: WorkerParts;
  readonly #turns = new Limiter(AT_ONCE);
  readonly #networkTurns = new Limiter(1);
  /** The mark at which each container last needed nothing more. */
  readonly #settled = new Map<string, string>();
  readonly #busy = new Map<string, Promise<void>>();

  constructor(parts: WorkerParts) {
    this.#parts = parts;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { reconciler } = this.#parts;
    while (!signal.aborted) {
      const marks = reconciler.assignment?.containers ?? {};
      for (const name of this.#settled.keys()) if (!Object.hasOwn(marks, name)) this.#settled.delete(name);
      for (const [name, mark] of Object.entries(marks)) {
        if (this.#settled.get(name) !== mark && !this.#busy.has(name)) this.#busy.set(name, this.#settle(name, signal));
      }
      await reconciler.assigned.wait(Number.POSITIVE_INFINITY, signal);
    }
    await Promise.all(this.#busy.values());
  }

  async #settle(name: string, signal: AbortSignal): Promise<void> {
    const { reconciler, gate, log, withHub } = this.#parts;
    const markNow = (): string | undefined => reconciler.assignment?.containers[name];
    let tries = 0;
    let mark = markNow();
    for (; mark !== undefined && this.#settled.get(name) !== mark && !signal.aborted; mark = markNow()) {
      const look = (deadline: AbortSignal): Promise<boolean> =>
        withHub((calls) => this.#look(name, calls, () => ++tries, deadline));
      const isShut = reconciler.assignment && gate.isShut(reconciler.assignment);
      const isDone = isShut
        ? false
        : await this.#turns
            .run(() => withDeadline(signal, DEADLINE_MS, look))
            .catch((error: unknown) => {
              if (!signal.aborted)
                log.warn({ container: name, error: messageOf(error) }, "cannot look after a container; still trying");
              return false;
            });
      if (isDone) this.#settled.set(name, mark);
      if (isDone || markNow() !== mark) tries = 0;
      else await sleep(RETRY_MS, signal);
    }
    this.#busy.delete(name);
  }

  /** Resolves to whether it needs nothing more. */
  async #look(name: string, calls: HubCalls, countTry: () => number, signal: AbortSignal): Promise<boolean> {
    const { api } = calls;
    const tell = async (value: string, message = ""): Promise<Machine | undefined> =>
      only(
        await api.setInstanceStatuses(
          { project: "", items: [{ machine: name, status: StatusReport.fromPartial({ value, message }) }] },
          signal,
        ),
      ).machine;
    const runtimes = await this.#reportSupport(calls, signal);
    const { metadata, spec, status } =
      only(await api.getMachines({ project: "", machines: [name] }, signal)).machine ?? {};
    if (!metadata || !status) return true;
    const runtime = runtimes.get(spec?.container?.type ?? "");
    if (status.releasing) {
      if (status.instance?.value === INSTANCE.released) return true;
      const stopping =
        runtime || status.instanceId === ""
          ? runtime?.stop(metadata.uid, signal)
          : Promise.reject(new Error("its runtime does not answer"));
      const failure = await Promise.resolve(stopping).then(() => "", messageOf);
      await tell(failure ? INSTANCE.releasing : INSTANCE.released, failure);
      return failure === "";
    }
    if (status.life !== Life.ALIVE || status.instanceId !== "" || isErrorValue(status.instance?.value)) return true;
    // From here on the provisioner waits for this agent before it lets the record go.
    if (
      status.instance?.value !== INSTANCE.provisioning &&
      (await tell(INSTANCE.provisioning))?.status?.life !== Life.ALIVE
    )
      return false;
    try {
      if (runtime === undefined) throw new Error("its runtime does not answer");
      const info = await startContainer(
        name,
        status.nonce,
        { ...calls, runtime, machine: this.#parts.machine, networkTurns: this.#networkTurns },
        signal,
      );
      only(await api.setInstanceInfo({ project: "", items: [info] }, signal));
      return true;
    } catch (error) {
      const isOver =
        countTry() >= MAX_TRIES || error instanceof BridgeRefused || (error instanceof ProviderError && error.terminal);
      const next = `next try at ${new Date(Date.now() + RETRY_MS).toISOString()}`;
      await (isOver
        ? tell(INSTANCE.failed, `cannot start it, and has stopped trying: ${messageOf(error)}`)
        : tell(INSTANCE.provisioning, `cannot start it: ${messageOf(error)}; ${next}`));
      return isOver;
    }
  }

  async #reportSupport({ api, host }: HubCalls, signal: AbortSignal): Promise<Map<string, ContainerRuntime>> {
    const runtimes = new Map<string, ContainerRuntime>();
    const { owner = "" } = (await api.getContainerManagerConfig({ project: "", type: "" }, signal)).settings;
    for (const type of CONTAINER_TYPES) {
      const runtime = await this.#parts.machine.runtime(type, owner);
      if (runtime && (await runtime.describe(signal).then(Boolean, () => false))) runtimes.set(type, runtime);
    }
    only(
      await api.setSupportedContainers(
        { project: "", items: [{ machine: host, names: [...runtimes.keys()] }] },
        signal,
      ),
    );
    return runtimes;
  }
}
