import type { Cause, Event } from "../../libs/api/index.js";
import { type Entry, type Kind, kinds } from "../../libs/api/kinds.js";
import { messageOf } from "../../libs/base/errors.js";
import { sleep, Wakeup, withDeadline } from "../../libs/base/waiting.js";
import { withClient } from "../client/connect.js";
import { follow } from "../client/follow.js";
import type { Client, SystemApi } from "../sdk/client.js";
import { configPath } from "../sdk/config.js";
import { hasCode } from "../sdk/error.js";
import { AnswerCache } from "./answers.js";
import { type EventTail, readEventTail } from "./events.js";
import { DRIFT_REPAIRED, type Fleet, type FleetSource, indexFleet, WATCHED_KINDS } from "./fleet.js";
import { SILENCE_MS } from "./protocol.js";

const RETRY_MS = 1_000;
const POLL_EVERY_MS = 1_000;
const MAX_REPAIRS = 500;
const MAX_EVENTS = 200;

/** Follows one project for all open pages. It makes only calls that read. */
export class LiveFleet implements FleetSource {
  readonly project: string;
  readonly changes = new Wakeup();
  repairs: readonly Event[] = [];
  /** Why oakum cannot be reached, or an empty string. */
  lost = "";
  /** When oakum and its database last answered. It comes from `Date.now`, which keeps running while a laptop sleeps. */
  confirmedAtMs = Date.now();
  /** Set from a connection's first view until it fails. */
  #api: SystemApi | undefined;
  #entries: ReadonlyMap<string, Entry> = new Map();
  #indexed: Fleet | undefined;
  #changedAtMs = 0;
  readonly #causes = new AnswerCache<readonly Cause[]>();
  readonly #events = new AnswerCache<EventTail>();

  constructor(project: string) {
    this.project = project;
  }

  get fleet(): Fleet {
    this.#indexed ??= indexFleet(this.#entries.values());
    return this.#indexed;
  }

  async causesOf({ kind, resource }: Entry): Promise<readonly Cause[]> {
    const { name, uid } = resource.metadata;
    const causes = await this.#causes.get(
      uid,
      (askedAtMs) => askedAtMs < this.#changedAtMs && performance.now() - askedAtMs > POLL_EVERY_MS,
      async () => (await this.#connected().why({ kind: kind.name, get: { project: this.project, name } })).items,
    );
    return causes ?? [];
  }

  async eventsOf(kind: Kind, name: string): Promise<readonly Event[] | undefined> {
    const query = { project: this.project, kind: kind.name, name, limit: MAX_EVENTS };
    const tail = await this.#events.get(
      `${kind.name}/${name}`,
      (askedAtMs) => performance.now() - askedAtMs > POLL_EVERY_MS,
      async (earlier) => readEventTail(this.#connected(), query, earlier),
    );
    return tail?.events;
  }

  #connected(): SystemApi {
    if (this.#api === undefined) throw new Error("oakum cannot be reached");
    return this.#api;
  }

  /** Follows oakum until the signal aborts. It fails only before `onFirstView`, and afterwards keeps trying. */
  async run(signal: AbortSignal, onFirstView: () => void): Promise<void> {
    let seen = false;
    const onView = (): void => {
      if (!seen) onFirstView();
      seen = true;
    };
    const watchAndPoll = ({ system }: Client): Promise<unknown> =>
      withDeadline(signal, Number.POSITIVE_INFINITY, (attempt) =>
        Promise.all([this.#watch(system, attempt, onView), this.#poll(system, attempt)]),
      );
    while (!signal.aborted) {
      // client.yaml is read at each attempt, as oakum may come back on another port.
      await withClient(configPath(), watchAndPoll, { timeoutMs: SILENCE_MS }).catch((error: unknown) => {
        if (!seen && !signal.aborted) throw error;
        this.#api = undefined;
        const hangs = hasCode(error, "DEADLINE_EXCEEDED");
        this.lost = hangs ? "it or its database does not answer" : messageOf(error);
        this.changes.wake();
      });
      await sleep(RETRY_MS, signal);
    }
  }

  async #watch(api: SystemApi, signal: AbortSignal, onView: () => void): Promise<void> {
    for await (const { all } of follow(api, { kinds: WATCHED_KINDS, project: this.project }, signal)) {
      if (signal.aborted) return;
      if (this.#api !== api) {
        // A database that was restored meanwhile reuses the ids of events.
        this.#events.clear();
        this.confirmedAtMs = Date.now();
      }
      this.#api = api;
      this.lost = "";
      this.#entries = all;
      this.#indexed = undefined;
      this.#changedAtMs = performance.now();
      this.changes.wake();
      onView();
    }
  }

  /** A server or database that hangs leaves a watch open and quiet, so only this poll can detect that. */
  async #poll(api: SystemApi, signal: AbortSignal): Promise<void> {
    const query = { project: this.project, kind: kinds.host.name, reason: DRIFT_REPAIRED, limit: MAX_REPAIRS };
    let tail: EventTail | undefined;
    while (!signal.aborted) {
      const askedAtMs = Date.now();
      tail = await readEventTail(api, query, tail, signal);
      this.repairs = tail.events;
      // Until this connection has brought a view, the fleet on show is the last connection's.
      if (this.#api === api) this.confirmedAtMs = askedAtMs;
      await sleep(POLL_EVERY_MS, signal);
    }
  }
}
