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
    /** Called before serving starts, if oakum is paused because its database went back in time. */
    afterPause?: () => Promise<void>;
  }>;

export interface RunningProcess {
  /** The address at which clients reach the process. */
  readonly address: string;
  stop(): Promise<void>;
}

const RETRY_MS = 1_000;

/**
 * Runs services until it is stopped. If the database goes back in time, it stops the services, pauses oakum as a
 * restore does, and starts them again, so that nothing from the lost history stays in memory.
 */
export async function startProcess(options: ProcessOptions): Promise<RunningProcess> {
  const { store, installation, log, dataDir } = options;
  const location = { dataDir, installationId: installation.id, log };
  const stopping = stopper();

  async function checkHistory(marks: readonly Mark[], stillValid?: ReadonlySet<string>): Promise<void> {
    const stateAt = await pauseIfHistoryIsLost(store.sql, marks, stillValid);
    if (stateAt) log.error({ stateAt }, "the database went back in time; oakum only observes until `oakum resume`");
    await store.history.startAfresh();
    installation.follow(await readInstallation(store));
    if (installation.isPaused) await options.afterPause?.();
  }

  async function startAgain(stopped: Serving): Promise<Serving | undefined> {
    const { seen, loss } = store.history;
    // If the evidence came from an agent, this process has only ever seen the old state, and cannot vouch for any
    // identity.
    const stillValid = loss?.witnessed ? undefined : stopped.validIdentities();
    while (!stopping.signal.aborted) {
      try {
        await checkHistory([loss?.witnessed ?? seen], stillValid);
        return await startServing({ ...options, ...stopped.boundAddresses });
      } catch (error) {
        log.error({ error: messageOf(error) }, "cannot serve again after the database went back in time; retrying");
        await sleep(RETRY_MS, stopping.signal);
      }
    }
    return undefined;
  }

  async function supervise(first: Serving): Promise<void> {
    let serving: Serving | undefined = first;
    while (serving) {
      const { lost } = store.history;
      await withDeadline(stopping.signal, Number.POSITIVE_INFINITY, (signal) =>
        Promise.race([untilAborted(signal), untilAborted(lost)]),
      );
      await serving.stop();
      serving = await startAgain(serving);
    }
  }

  await checkHistory(await readKeptMarks(location));
  const first = await startServing(options);
  const stopped = stopper();
  const ended = Promise.all([
    supervise(first).finally(() => stopped.abort()),
    keepMark(store.history, processName(options), location, stopped.signal),
  ]);
  return {
    address: first.address,
    async stop(): Promise<void> {
      stopping.abort();
      await withoutWaitingForDatabase(store, ended);
    },
  };
}
