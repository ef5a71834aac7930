// Applies and destroys. A run is recorded in its machine's state before it starts, and no other starts until its
// result has been stored, or until it cannot be running any more.
import { hostname } from "node:os";
import type { OpenTofuStateStatus } from "../../../../libs/api/index.js";
import { openTofuStateKind } from "../../../../libs/api/kinds.js";
import { ProviderError } from "../../../../libs/backends/backend.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { formatTime } from "../../../../libs/base/text.js";
import { sleep } from "../../../../libs/base/waiting.js";
import type { ServiceContext } from "../../../../libs/server/process/service.js";
import { retryConflicts } from "../../../../libs/store/store.js";
import { create, updateStatus } from "../../../../libs/store/writes.js";
import { instanceFromOutputs } from "./module-interface.js";
import { findUntracked, wasInterrupted } from "./output.js";
import { type Command, type CommandResult, INTERRUPT_GRACE_MS, RunFolder, type RunLabel } from "./run-folder.js";
import { type StateSummary, summariseState, withEncryption } from "./state-file.js";
import { isSpent, removeState, type State, type StateKey, unsealSetup, withRunLost } from "./states.js";
import { cleanEnvironment, type Tofu } from "./tofu.js";

export type RunContext = Pick<ServiceContext, "store" | "installation" | "dataDir" | "log">;

export type RunRequest = Readonly<{
  /** The state as it was read, or one that has never been stored. */
  state: State;
  folder: RunFolder;
  tofu: Tofu;
  command: Command;
  /** The addresses that the saved plan makes. It is undefined for a destroy. */
  creates: string[] | undefined;
  timeoutMs: number;
}>;

/** `state` is undefined if it has been removed. `outputProblem` says why an apply that succeeded has no instance. */
export type RunOutcome = CommandResult & Readonly<{ state: State | undefined; outputProblem?: string }>;

type Snapshot = StateSummary & Readonly<{ encryptedState: Buffer }>;

const CHECKPOINT_EVERY_MS = 500;
const COLLECT_EVERY_MS = 30_000;
/** This allows for a keeper that is slow to act on its timers. */
const DEADLINE_MARGIN_MS = 10_000;

export class Runs {
  readonly #context: RunContext;

  constructor(context: RunContext) {
    this.#context = context;
  }

  /**
   * Resolves to a machine's state once no run is under way for it, and rejects while one may be. It stores the result
   * of a run that a killed provisioner has left in this data folder.
   */
  async settle(key: StateKey): Promise<State | undefined> {
    const before = await this.#read(key);
    if (before?.status.run === undefined) return before;
    const folder = new RunFolder(this.#context.dataDir, before.status.run.id);
    const found = await this.collectAbandoned(folder);

    const state = await this.#read(key);
    const run = state?.status.run;
    if (state === undefined || run === undefined) return state;
    const endsBy = run.endsBy ?? new Date(0);
    const isOverdue = (await this.#databaseTime()) > endsBy;
    if (isOverdue && found === "missing") return withRunLost(state);
    const message = isOverdue
      ? `a process of an earlier run of tofu on ${run.hostname} still holds ${folder.path}/lock; end it`
      : `an earlier run of tofu on ${run.hostname} may still be at work, until ${formatTime(endsBy)} at the latest`;
    throw new ProviderError("EarlierCallRunning", message);
  }

  /** Records a run, carries it out, and stores its result. If this rejects, a later `settle` finishes the work. */
  async run(request: RunRequest, signal: AbortSignal): Promise<RunOutcome> {
    const { state, folder, tofu, command, timeoutMs } = request;
    const label = { project: state.metadata.project, name: state.metadata.name, program: tofu.program };
    // This is fixed before the store's deadline is, so a pause of this process cannot put it after that one.
    const interruptAtMs = Date.now() + timeoutMs;
    signal.throwIfAborted();
    await folder.writeLabel(label);
    await this.#recordRun(request);

    const ended = new AbortController();
    const checkpoints = this.#keepCheckpointing(folder, label, ended.signal);
    const { ending } = await folder.execute(tofu, command, interruptAtMs, signal).finally(() => ended.abort());
    await checkpoints;
    // tofu may have outlived its keeper, and only the lock can tell.
    if (ending === undefined) throw new ProviderError("EarlierCallRunning", "the process that watches tofu has died");
    return this.#collect(folder, label);
  }

  /** Stores the result of the run in a folder and removes the folder, unless a process of the run still lives. */
  async collectAbandoned(folder: RunFolder): Promise<"collected" | "busy" | "missing"> {
    const lock = await folder.lock();
    if (lock !== "locked") return lock;
    try {
      const label = await folder.readLabel();
      // Without a label, the folder got no further than a plan.
      await (label ? this.#collect(folder, label) : folder.remove());
      return "collected";
    } finally {
      await folder.unlock();
    }
  }

  #read({ project, name }: StateKey): Promise<State | undefined> {
    return this.#context.store.get(openTofuStateKind, project, name);
  }

  async #databaseTime(): Promise<Date> {
    const [row] = await this.#context.store.sql<{ now: Date }[]>`select clock_timestamp() as now`;
    return row?.now ?? new Date();
  }

  /** The commit fails if the state has changed since it was read, which is what keeps two provisioners apart. */
  async #recordRun({ state, folder, creates, timeoutMs }: RunRequest): Promise<void> {
    const now = await this.#databaseTime();
    const endsBy = new Date(now.getTime() + timeoutMs + INTERRUPT_GRACE_MS + DEADLINE_MARGIN_MS);
    const run = { id: folder.id, hostname: hostname(), endsBy, creates: creates ?? [] };
    const write = creates
      ? create(openTofuStateKind, { ...state, status: { run } })
      : updateStatus(openTofuStateKind, state, { run, destroying: true });
    await this.#context.store.commit({ writes: [write] });
  }

  /** Resolves to the state file in the folder, if it is whole. */
  async #readSnapshot(folder: RunFolder, { program }: RunLabel, state: State): Promise<Snapshot | undefined> {
    const encryptedState = await folder.readState();
    if (encryptedState === undefined) return undefined;
    const { installation, dataDir } = this.#context;
    const tofu = { program, environment: cleanEnvironment(dataDir, {}), secrets: [] };
    const { passphrase } = unsealSetup(installation.keyring, state);
    return { encryptedState, ...(await summariseState(withEncryption(tofu, passphrase), encryptedState)) };
  }

  /** Stores each state that tofu writes on the way, in case this machine is lost with its disk. */
  async #keepCheckpointing(folder: RunFolder, label: RunLabel, ended: AbortSignal): Promise<void> {
    let lastStored = await folder.readState().catch(() => undefined);
    for (;;) {
      await sleep(CHECKPOINT_EVERY_MS, ended);
      if (ended.aborted) return;
      try {
        const written = await folder.readState();
        if (written === undefined || lastStored?.equals(written)) continue;
        await this.#checkpoint(folder, label);
        lastStored = written;
      } catch (error) {
        this.#context.log.warn({ error: messageOf(error) }, "cannot store OpenTofu's state; trying again");
      }
    }
  }

  async #checkpoint(folder: RunFolder, label: RunLabel): Promise<void> {
    const state = await this.#read(label);
    const snapshot = state?.status.run?.id === folder.id && (await this.#readSnapshot(folder, label, state));
    if (!state || !snapshot) return;
    const { encryptedState, resources } = snapshot;
    await this.#context.store.commit({
      writes: [updateStatus(openTofuStateKind, state, { encryptedState, resources })],
    });
  }

  async #collect(folder: RunFolder, label: RunLabel): Promise<RunOutcome> {
    const result = await folder.readResult("apply");
    const outcome = await retryConflicts(async (): Promise<RunOutcome> => {
      const state = await this.#read(label);
      // The result is stored already, or the run was never recorded, or it has been given up.
      if (state?.status.run?.id !== folder.id) return { ...result, state };

      const { change, outputProblem } = judgeRun(state, result, await this.#readSnapshot(folder, label, state));
      const write = updateStatus(openTofuStateKind, state, change);
      if (isSpent(write.resource)) {
        await this.#context.store.commit(removeState(write.resource));
        return { ...result, outputProblem, state: undefined };
      }
      await this.#context.store.commit({ writes: [write] });
      return { ...result, outputProblem, state: write.resource };
    });
    await folder.remove();
    return outcome;
  }
}

/** Returns what is stored about a run that has ended. Without a snapshot, the last stored state stands. */
function judgeRun(
  { spec, status }: State,
  { output, ending }: CommandResult,
  snapshot: Snapshot | undefined,
): Readonly<{ change: Partial<OpenTofuStateStatus>; outputProblem?: string }> {
  const { encryptedState, resources } = snapshot ?? status;
  const change = { encryptedState, resources, run: undefined };
  if (status.destroying) return { change };
  if (snapshot === undefined || ending !== "0" || wasInterrupted(output)) {
    return { change: { ...change, untracked: findUntracked(output, resources) } };
  }
  const found = instanceFromOutputs(snapshot.outputs, { machineUid: spec.machine?.uid ?? "", zone: spec.zone });
  return "instance" in found ? { change: { ...change, ...found } } : { change, outputProblem: found.problem };
}

/**
 * Stores the results of the runs that earlier processes have left in this data folder, until the signal aborts. A
 * provisioner does this whether or not it leads, because the leader may be on another machine, waiting for them.
 */
export async function collectAbandonedRuns(context: RunContext, signal: AbortSignal): Promise<void> {
  const runs = new Runs(context);
  async function collectAll(): Promise<void> {
    for (const folder of await RunFolder.list(context.dataDir)) {
      // A folder that has only just been made is not locked yet.
      const mayBeNew = (await folder.readLabel()) === undefined && (await folder.idleForMs()) < COLLECT_EVERY_MS;
      if (!mayBeNew) await runs.collectAbandoned(folder).catch(warn);
    }
  }
  function warn(error: unknown): void {
    context.log.warn({ error: messageOf(error) }, "cannot store the result of an earlier run of OpenTofu");
  }

  while (!signal.aborted) {
    await collectAll().catch(warn);
    await sleep(COLLECT_EVERY_MS, signal);
  }
}
