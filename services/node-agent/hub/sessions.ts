import { status } from "@grpc/grpc-js";
import type { AttachRequest, AttachResponse } from "../../../libs/api/index.js";
import { keyOf, kinds } from "../../../libs/api/kinds.js";
import { stopper, untilAborted } from "../../../libs/base/waiting.js";
import { ApiError } from "../../../libs/rpc/errors.js";
import type { Call, Send } from "../../../libs/rpc/handlers.js";
import type { Store } from "../../../libs/store/store.js";
import { Session } from "./session.js";

/** A dropped stream is usually back at once. After a start of the hub, every agent has to find it again. */
const RECONNECT_GRACE_MS = 10_000;
const START_GRACE_MS = 30_000;

/** The streams that the hub holds during one term, by host. */
export class Sessions {
  readonly #open = new Map<string, Session>();
  readonly #silentFromMs = new Map<string, number>();
  readonly #listeners: ((hostKey: string) => void)[] = [];
  readonly #startedAtMs = performance.now();

  get(hostKey: string): Session | undefined {
    return this.#open.get(hostKey);
  }

  /** For how much longer the absence of a host's agent means nothing. */
  graceLeftMs(hostKey: string): number {
    return (this.#silentFromMs.get(hostKey) ?? this.#startedAtMs + START_GRACE_MS) - performance.now();
  }

  /** Called when an agent comes, goes or reports. */
  onChange(listener: (hostKey: string) => void): void {
    this.#listeners.push(listener);
  }

  /** The host has been deleted, which also revokes its certificate. */
  expel(hostKey: string): void {
    this.#open.get(hostKey)?.close();
    this.#open.delete(hostKey);
    this.#silentFromMs.delete(hostKey);
  }

  closeAll(): void {
    for (const session of this.#open.values()) session.close();
  }

  async attach(
    store: Store,
    requests: AsyncIterable<AttachRequest>,
    call: Call,
    send: Send<AttachResponse>,
  ): Promise<void> {
    const { caller } = call;
    const host = caller?.type === "agent" && (await store.get(kinds.host, caller.project, caller.name));
    if (!host || host.metadata.uid !== caller.uid) {
      throw new ApiError(status.PERMISSION_DENIED, "HOST_GONE", "this agent's host has been deleted");
    }
    const key = keyOf(host.metadata);
    const ending = stopper();
    const end = (): void => ending.abort();
    if (call.signal.aborted) return;
    call.signal.addEventListener("abort", end);

    const session = new Session(host.metadata.uid, send, end);
    const announce = (): void => {
      for (const listener of this.#listeners) listener(key);
    };
    // The newer stream wins: the older one is what a crashed agent left behind.
    this.#open.get(key)?.close();
    this.#open.set(key, session);
    announce();
    const receive = async (): Promise<void> => {
      for await (const request of requests) {
        session.receive(request);
        announce();
      }
    };
    receive().then(end, end);
    await untilAborted(ending.signal);

    if (this.#open.get(key) !== session) return;
    this.#open.delete(key);
    this.#silentFromMs.set(key, performance.now() + RECONNECT_GRACE_MS);
    announce();
  }
}
