import { status } from "@grpc/grpc-js";
import type { Cause, Event } from "../../libs/api/index.js";
import type { AnyResource, Entry } from "../../libs/api/kinds.js";
import { messageOf } from "../../libs/base/errors.js";
import { sleep, Wakeup, withDeadline } from "../../libs/base/waiting.js";
import { ApiError } from "../../libs/rpc/errors.js";
import { configPath } from "../client/config.js";
import { type Api, withConnection } from "../client/connect.js";
import { follow } from "../client/follow.js";
import { type Fleet, type FleetSource, indexFleet, WATCHED_KINDS } from "./fleet.js";
import { followRepairs } from "./repairs.js";

/** A server that hangs leaves a watch open and quiet, so it is the poll for events that finds it out. */
const SILENCE_MS = 10_000;
const RETRY_MS = 1_000;
/** While the fleet keeps changing, a chain of causes is asked for no more often than this. */
const CAUSES_LAST_MS = 2_000;

type Explanation = Readonly<{ causes: Promise<readonly Cause[]>; askedAtMs: number }>;

/** One project as oakum last told it, shared by all open pages. It makes only calls that read. */
export class LiveFleet implements FleetSource {
  readonly project: string;
  readonly changes = new Wakeup();
  repairs: readonly Event[] = [];
  /** Why oakum cannot be reached, or empty. */
  lost = "";
  #api: Api | undefined;
  #entries: ReadonlyMap<string, Entry> = new Map();
  #indexed: Fleet | undefined;
  #changedAtMs = 0;
  readonly #explanations = new WeakMap<AnyResource, Explanation>();

  constructor(project: string) {
    this.project = project;
  }

  get fleet(): Fleet {
    this.#indexed ??= indexFleet(this.#entries.values());
    return this.#indexed;
  }

  causesOf({ kind, resource }: Entry): Promise<readonly Cause[]> {
    const known = this.#explanations.get(resource);
    const earlier = known?.causes ?? Promise.resolve([]);
    const askedAtMs = performance.now();
    const isFresh = known && (known.askedAtMs > this.#changedAtMs || askedAtMs - known.askedAtMs < CAUSES_LAST_MS);
    if (isFresh || this.#api === undefined) return earlier;
    const causes = this.#api
      .why({ kind: kind.name, get: { project: this.project, name: resource.metadata.name } })
      .then(
        ({ items }) => items,
        () => {
          // It has just been deleted, or oakum has gone. The watch reports either.
          this.#explanations.set(resource, { causes: earlier, askedAtMs: 0 });
          return earlier;
        },
      );
    this.#explanations.set(resource, { causes, askedAtMs });
    return causes;
  }

  /** Follows oakum until the signal aborts. It fails only before `onFirstView`, and afterwards keeps trying. */
  async run(signal: AbortSignal, onFirstView: () => void): Promise<void> {
    let seen = false;
    const onView = (): void => {
      if (!seen) onFirstView();
      seen = true;
    };
    while (!signal.aborted) {
      // client.yaml is read at each attempt, as oakum may come back on another port.
      await withConnection(configPath(), (api, connection) => {
        connection.deadlineMs = SILENCE_MS;
        return withDeadline(signal, Number.POSITIVE_INFINITY, (attempt) =>
          Promise.all([this.#watch(api, attempt, onView), this.#poll(api, attempt)]),
        );
      }).catch((error: unknown) => {
        if (!seen && !signal.aborted) throw error;
        this.#api = undefined;
        const hangs = error instanceof ApiError && error.code === status.DEADLINE_EXCEEDED;
        this.lost = hangs ? `it has not answered for ${SILENCE_MS / 1000} s` : messageOf(error);
        this.changes.wake();
      });
      await sleep(RETRY_MS, signal);
    }
  }

  async #watch(api: Api, signal: AbortSignal, onView: () => void): Promise<void> {
    for await (const { all } of follow(api, { kinds: WATCHED_KINDS, project: this.project }, signal)) {
      if (signal.aborted) return;
      this.#api = api;
      this.lost = "";
      this.#entries = all;
      this.#indexed = undefined;
      this.#changedAtMs = performance.now();
      this.changes.wake();
      onView();
    }
  }

  async #poll(api: Api, signal: AbortSignal): Promise<void> {
    for await (const repairs of followRepairs(api, this.project, signal)) {
      if (repairs === this.repairs) continue;
      this.repairs = repairs;
      this.changes.wake();
    }
  }
}
