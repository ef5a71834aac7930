import type { DoneChange, Reference, Welcome } from "../../../../libs/api/index.js";
import {
  type AttachRequest,
  type AttachResponse,
  type Hello,
  type Host,
  HostFacts,
} from "../../../../libs/api/index.js";
import { keyOf, type Whole } from "../../../../libs/api/kinds.js";
import { compareText } from "../../../../libs/base/order.js";
import { stopper, untilAborted, withDeadline } from "../../../../libs/base/waiting.js";
import { ApiError, invalidArgument } from "../../../../libs/rpc/errors.js";
import type { Call, Send } from "../../../../libs/rpc/handlers.js";
import type { Store } from "../../../../libs/store/store.js";
import { exportAgentSpans } from "../../../../libs/telemetry/agent-spans.js";
import { inTrace } from "../../../../libs/telemetry/spans.js";
import { isSameMachine } from "../../shared/hardware.js";
import { copyRefused, hostOfAgent } from "../public/enrolment.js";
import { Session } from "./session.js";
import type { Witnesses } from "./witnesses.js";

/** An agent is not reported silent for this long after its stream drops, as it usually reconnects at once. */
const RECONNECT_GRACE_MS = 10_000;
/** The grace is longer after the hub starts, because every agent has to find it again. */
const START_GRACE_MS = 30_000;
/** Each returning agent extends the start's grace to this long after its arrival, up to the maximum. */
const AFTER_ARRIVAL_MS = 25_000;
const MAX_START_GRACE_MS = 600_000;
const ALIVE_WITHIN_MS = 5_000;
/** A refused agent that is still running retries well within this time. */
const REMEMBER_REFUSED_MS = 20_000;
const MAX_UNRECORDED_CHANGES = 1_000;

const isOperation = ({ message }: AttachResponse): boolean =>
  message?.$case === "question" && message.value.operation !== undefined;

/** The streams that the hub holds during one term, by host. */
export class Sessions {
  readonly #open = new Map<string, Session>();
  /**
   * Reported changes are kept apart from the streams, as a stream can end just after its last report, such as before a
   * reboot.
   */
  readonly #unrecorded = new Map<string, readonly DoneChange[]>();
  readonly #silentFromMs = new Map<string, number>();
  readonly #copies = new Map<string, Readonly<{ warning: string; atMs: number }>>();
  /** Agents that have called without having a Host, by uid. The one that called longest ago comes first. */
  readonly #unknownAgents = new Map<string, Readonly<{ host: Reference; atMs: number }>>();
  readonly #listeners: ((hostKey: string) => void)[] = [];
  readonly #startedAtMs = performance.now();
  #graceEndsAtMs = this.#startedAtMs + START_GRACE_MS;

  readonly #witnesses: Witnesses | undefined;

  constructor(witnesses?: Witnesses) {
    this.#witnesses = witnesses;
  }

  get size(): number {
    return this.#open.size;
  }

  get ageMs(): number {
    return performance.now() - this.#startedAtMs;
  }

  /** Lists the agents that have called recently and have no Host. */
  unknownAgents(): Reference[] {
    this.#pruneUnknownAgents();
    return [...this.#unknownAgents.values()].map(({ host }) => host).sort((a, b) => compareText(keyOf(a), keyOf(b)));
  }

  welcomeAll(welcome: Welcome): void {
    for (const session of this.#open.values()) session.welcome(welcome);
  }

  get(hostKey: string): Session | undefined {
    return this.#open.get(hostKey);
  }

  /** The changes that a host's agent has reported, and that are not yet in the events. */
  unrecordedChanges(hostKey: string): readonly DoneChange[] {
    return this.#unrecorded.get(hostKey) ?? [];
  }

  /** Forgets the oldest `count` changes. More may have arrived while those were being written. */
  noteRecorded(hostKey: string, count: number): void {
    const rest = this.unrecordedChanges(hostKey).slice(count);
    if (rest.length > 0) this.#unrecorded.set(hostKey, rest);
    else this.#unrecorded.delete(hostKey);
  }

  #noteChanges(hostKey: string, changes: readonly DoneChange[]): void {
    const all = [...this.unrecordedChanges(hostKey), ...changes];
    if (all.length > 0) this.#unrecorded.set(hostKey, all.slice(0, MAX_UNRECORDED_CHANGES));
  }

  /** Returns how much longer a host's agent may be absent before it is reported silent. */
  graceLeftMs({ metadata }: Whole<Host>): number {
    const silentFromMs = this.#silentFromMs.get(keyOf(metadata));
    // While a large fleet is still reconnecting, an agent that drops has to queue behind the others again.
    const queueEndsAtMs = this.#graceEndsAtMs > this.#startedAtMs + START_GRACE_MS ? this.#graceEndsAtMs : 0;
    if (silentFromMs !== undefined) return Math.max(silentFromMs, queueEndsAtMs) - performance.now();
    // A host that has only just enrolled has not connected yet.
    const ageMs = Math.max(0, Date.now() - Number(metadata.createdAt));
    return Math.max(this.#graceEndsAtMs - performance.now(), START_GRACE_MS - ageMs);
  }

  /**
   * A large fleet takes minutes to reconnect, so the grace lasts for as long as hosts from before the start keep
   * arriving.
   */
  #noteArrival({ metadata }: Whole<Host>): void {
    const nowMs = performance.now();
    const isFirst = !this.#open.has(keyOf(metadata)) && !this.#silentFromMs.has(keyOf(metadata));
    if (!isFirst || nowMs > this.#graceEndsAtMs || Date.now() - Number(metadata.createdAt) < this.ageMs) return;
    const maxMs = this.#startedAtMs + MAX_START_GRACE_MS;
    this.#graceEndsAtMs = Math.min(maxMs, Math.max(this.#graceEndsAtMs, nowMs + AFTER_ARRIVAL_MS));
  }

  /** Returns a warning while another machine is trying to use this host's identity. */
  refusedCopy(hostKey: string): string | undefined {
    const copy = this.#copies.get(hostKey);
    return copy && performance.now() - copy.atMs < REMEMBER_REFUSED_MS ? copy.warning : undefined;
  }

  /** Registers a listener that is called when an agent connects, disconnects or reports. */
  onChange(listener: (hostKey: string) => void): void {
    this.#listeners.push(listener);
  }

  /** Closes the stream of a host that has been deleted, and forgets the host. */
  expel(hostKey: string): void {
    this.#open.get(hostKey)?.close();
    this.#open.delete(hostKey);
    this.#silentFromMs.delete(hostKey);
    this.#copies.delete(hostKey);
    this.#unrecorded.delete(hostKey);
  }

  closeAll(): void {
    for (const session of this.#open.values()) session.close();
  }

  /** Serves one agent's stream until it ends. */
  async attach(
    store: Store,
    requests: AsyncIterable<AttachRequest>,
    call: Call,
    send: Send<AttachResponse>,
    welcome: () => Welcome,
  ): Promise<void> {
    const messages = requests[Symbol.asyncIterator]();
    const first = ((await messages.next()).value as AttachRequest | undefined)?.message;
    // The mark is checked before the Host is looked up, because that Host may be just what the database has lost.
    if (first?.$case === "hello") await this.#witnesses?.hear(first.value.historyMark);
    const host = await hostOfAgent(store, call.caller).catch((error: unknown) => {
      if (error instanceof ApiError) this.#noteUnknownAgent(call);
      throw error;
    });
    const key = keyOf(host.metadata);
    if (first?.$case !== "hello") throw invalidArgument("hello", "must come first");
    await this.#refuseCopy(host, first.value, call.signal);

    const ending = stopper();
    const end = (): void => ending.abort();
    if (call.signal.aborted) return;
    call.signal.addEventListener("abort", end);

    const sendMarked: Send<AttachResponse> = (response) => {
      const changesHost = response.message?.$case === "assignment" || isOperation(response);
      return send(changesHost ? { ...response, historyMark: this.#witnesses?.currentMark() } : response);
    };
    const session = new Session(host.metadata.uid, first.value.runId, sendMarked, ending);
    const announce = (): void => this.#announce(key);
    this.#noteArrival(host);
    // The newer stream wins, because the older one was left behind by an agent that crashed.
    this.#open.get(key)?.close();
    this.#open.set(key, session);
    session.welcome(welcome());
    announce();

    const receive = async (): Promise<void> => {
      for await (const request of { [Symbol.asyncIterator]: () => messages }) {
        const report = request.message?.$case === "report" ? request.message.value : undefined;
        exportAgentSpans(host.metadata.name, report?.spans ?? []);
        session.receive(request);
        if (report && this.#open.get(key) === session) this.#noteChanges(key, report.done);
        inTrace(report?.traceparent ?? "", announce);
      }
    };
    receive().then(end, end);
    await untilAborted(ending.signal);

    if (this.#open.get(key) !== session) return;
    this.#open.delete(key);
    this.#silentFromMs.set(key, performance.now() + RECONNECT_GRACE_MS);
    announce();
  }

  #noteUnknownAgent({ caller }: Call): void {
    if (caller?.type !== "agent") return;
    const { project, name, uid } = caller;
    this.#unknownAgents.delete(uid);
    this.#unknownAgents.set(uid, { host: { kind: "Host", project, name, uid }, atMs: performance.now() });
    this.#pruneUnknownAgents();
  }

  #pruneUnknownAgents(): void {
    for (const [uid, { atMs }] of this.#unknownAgents) {
      if (performance.now() - atMs < REMEMBER_REFUSED_MS) return;
      this.#unknownAgents.delete(uid);
    }
  }

  #announce(hostKey: string): void {
    for (const listener of this.#listeners) listener(hostKey);
  }

  /** Refuses a copy of an agent: one that is on other hardware, or that calls while the original still answers. */
  async #refuseCopy(
    host: Whole<Host>,
    { facts = HostFacts.create(), runId }: Hello,
    signal: AbortSignal,
  ): Promise<void> {
    const key = keyOf(host.metadata);
    const open = this.#open.get(key);
    const isOtherProcess = open !== undefined && open.runId !== runId;
    const originalAnswers =
      isOtherProcess && (await withDeadline(signal, ALIVE_WITHIN_MS, (deadline) => open.ask({}, deadline)));
    if (!originalAnswers && isSameMachine(host.status.facts, facts)) return;

    const where = [facts.hostname, ...facts.addresses.slice(0, 1)].join(" at ");
    const warning = `${where} runs a copy of the agent of ${host.metadata.name}, and is refused; enrol it with --replace`;
    this.#copies.set(key, { warning, atMs: performance.now() });
    this.#announce(key);
    throw copyRefused(host);
  }
}
