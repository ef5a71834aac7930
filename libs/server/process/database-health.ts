import { messageOf } from "../../base/errors.js";
import { sleep, stopper } from "../../base/waiting.js";
import { isReadOnlyError } from "../../store/connections.js";
import type { Store } from "../../store/store.js";
import type { Logger } from "../../telemetry/log.js";

/** This is well before the query itself times out, so that a load balancer can turn to another replica early. */
const SLOW_HEARTBEAT_MS = 4_000;
const STOP_GRACE_MS = 3_000;

/** Decides whether a process counts as serving, by whether its heartbeats reach the database. */
export class DatabaseHealth {
  readonly #store: Store;
  readonly #log: Logger;
  readonly #setServing: (isServing: boolean) => void;
  #isServing = true;

  constructor(store: Store, log: Logger, setServing: (isServing: boolean) => void) {
    this.#store = store;
    this.#log = log;
    this.#setServing = setServing;
  }

  /** Sets the health by one heartbeat. It returns once the heartbeat has succeeded or failed. */
  async judgeBy(heartbeat: Promise<void>): Promise<void> {
    const timer = setTimeout(
      () => this.#noteFailure(`no answer for ${SLOW_HEARTBEAT_MS / 1_000} s`),
      SLOW_HEARTBEAT_MS,
    );
    try {
      await heartbeat;
      if (!this.#isServing) this.#log.warn({}, "the database answers again");
      this.#isServing = true;
      this.#setServing(true);
    } catch (error) {
      this.#noteFailure(messageOf(error));
      if (isReadOnlyError(error)) this.#store.connections.reconnect();
    } finally {
      clearTimeout(timer);
    }
  }

  #noteFailure(error: string): void {
    if (this.#isServing) this.#log.error({ error }, "cannot write to the database; not serving until that works again");
    this.#isServing = false;
    this.#setServing(false);
  }
}

/**
 * Waits for a shutdown. If the database is silent, each of the last steps, such as giving up a lease, would wait for a
 * timeout. So the store is closed as soon as the database stops answering, which makes those steps fail at once.
 */
export async function withoutWaitingForDatabase(store: Store, shutdown: Promise<unknown>): Promise<void> {
  const done = stopper();
  async function watch(): Promise<void> {
    await sleep(STOP_GRACE_MS, done.signal);
    while (!done.signal.aborted) {
      // A query that is already under way may be the frozen one, which a probe on another connection would not show.
      store.connections.reconnect();
      const answers = store.sql`select 1`.then(
        () => true,
        () => false,
      );
      const pause = sleep(STOP_GRACE_MS, done.signal).then(() => false);
      const hasAnswered = await Promise.race([answers, pause]);
      if (!hasAnswered && !done.signal.aborted) return store.close(0);
      await pause;
    }
  }
  const watching = watch();
  await shutdown.finally(() => done.abort());
  await watching;
}
