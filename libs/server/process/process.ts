import { messageOf } from "../../base/errors.js";
import { sleep, stopper, untilAborted, withDeadline } from "../../base/waiting.js";
import type { Mark } from "../../store/history.js";
import { readInstallation } from "../installation/installation.js";
import { pauseIfHistoryIsLost } from "../installation/pause.js";
import { withoutWaitingForDatabase } from "./database-health.js";
import { keepMark, readKeptMarks } from "./history-file.js";
import { processName, type Serving, type ServingOptions, startServing } from "./serving.js";

export type ProcessOptions = ServingOptions &
  Readonly<{
    /** Called when the process has found oakum paused by a database that went back in time, before it serves again. */
    afterPause?: () => Promise<void>;
  }>;

export interface RunningProcess {
  /** Where clients reach it. */
  readonly address: string;
  stop(): Promise<void>;
}

const RETRY_MS = 1_000;

/**
 * Runs services until it is stopped. If the database goes back in time, it stops them, pauses oakum as a restore does,
 * and starts them again. That leaves nothing in memory from the history that was lost.
 */
export async function startProcess(options: ProcessOptions): Promise<RunningProcess> {
  const { store, installation, log, dataDir } = options;
  const place = { dataDir, installationId: installation.id, log };
  const stopping = stopper();

  async function takeDatabaseAsItIs(marks: readonly Mark[], stillValid?: ReadonlySet<string>): Promise<void> {
    const stateAt = await pauseIfHistoryIsLost(store.sql, marks, stillValid);
    if (stateAt) log.error({ stateAt }, "the database went back in time; oakum only observes until `oakum resume`");
    await store.history.startAfresh();
    installation.follow(await readInstallation(store));
    if (installation.isPaused) await options.afterPause?.();
  }

  async function startAgain(stopped: Serving): Promise<Serving | undefined> {
    const { seen, loss } = store.history;
    // If the proof came from an agent, this process has itself known only the old state, and cannot vouch for anyone.
    const stillValid = loss?.witnessed ? undefined : stopped.validIdentities();
    while (!stopping.signal.aborted) {
      try {
        await takeDatabaseAsItIs([loss?.witnessed ?? seen], stillValid);
        return await startServing({ ...options, ...stopped.boundAddresses });
      } catch (error) {
        log.error({ error: messageOf(error) }, "cannot serve again after the database went back in time; retrying");
        await sleep(RETRY_MS, stopping.signal);
      }
    }
    return undefined;
  }

  async function supervise(first: Serving): Promise<void> {
    for (let serving: Serving | undefined = first; serving; serving = await startAgain(serving)) {
      const { lost } = store.history;
      await withDeadline(stopping.signal, Number.POSITIVE_INFINITY, (signal) =>
        Promise.race([untilAborted(signal), untilAborted(lost)]),
      );
      await serving.stop();
    }
  }

  await takeDatabaseAsItIs(await readKeptMarks(place));
  const first = await startServing(options);
  const stopped = stopper();
  const ended = Promise.all([
    supervise(first).finally(() => stopped.abort()),
    keepMark(store.history, processName(options), place, stopped.signal),
  ]);
  return {
    address: first.address,
    async stop(): Promise<void> {
      stopping.abort();
      await withoutWaitingForDatabase(store, ended);
    },
  };
}
