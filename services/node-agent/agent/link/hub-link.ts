import { randomUUID } from "node:crypto";
import {
  type Answer,
  type Assignment,
  type AttachRequest,
  type AttachResponse,
  type HostFacts,
  HubServiceService,
  ProvisionerServiceService,
  type Welcome,
} from "../../../../libs/api/index.js";
import { isLoopback } from "../../../../libs/base/address.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { backoffMs, sleep, stopper, untilAborted, Wakeup, withDeadline } from "../../../../libs/base/waiting.js";
import { firstCertificate } from "../../../../libs/pki/identity.js";
import { Connection, type Stub } from "../../../../libs/rpc/client.js";
import type { Endpoint } from "../../../../libs/rpc/endpoint.js";
import { answer } from "../answers.js";
import type { HubCalls } from "../containers/container-start.js";
import type { HubProbe } from "../drivers/host/hub-probe.js";
import { Journal } from "../journal.js";
import type { KubernetesNode } from "../kubernetes/node.js";
import type { WithHub } from "../kubernetes/step.js";
import type { AgentLog } from "../log.js";
import type { AgentIdentity, StateFolder } from "../state-folder.js";
import type { HostSystem } from "../system/host-system.js";
import { firstContact } from "./first-contact.js";
import { HistoryMark } from "./history-mark.js";
import { type Clock, grossClockFault, HubClock } from "./hub-clock.js";
import { hubProbe } from "./hub-probe.js";
import { enrol, hardwareOf, renew } from "./identity.js";
import { keepReporting, type ReportSources } from "./reports.js";
import { StoredIdentity } from "./stored-identity.js";

export type LinkParts = Readonly<{
  folder: StateFolder;
  system: HostSystem;
  kubernetes: KubernetesNode | undefined;
  joinToken: string;
  findHub: () => Promise<Endpoint>;
  /** Called with the CAs that the hub says to trust. */
  onTrust?: (ca: string) => Promise<void>;
  log: AgentLog;
  /** This host's clock, for the comparison with the hub's. */
  nowMs?: Clock;
}>;

/** The rest of the agent, from which the link takes reports and to which it hands assignments. */
export type LinkUser = Pick<ReportSources, "reconciler" | "balancer" | "apiAddress" | "apiBalancer" | "warnings"> &
  Readonly<{ assign(assignment: Assignment, traceparent: string): Promise<void> }>;

/** One stream to a hub. */
type HubSession = Readonly<{
  hub: Stub<typeof HubServiceService>;
  user: LinkUser;
  send(request: AttachRequest): void;
  /** Aborts when this stream ends. */
  signal: AbortSignal;
  /** Aborts when the agent stops. An operation outlasts the stream on which it was asked for. */
  stop: AbortSignal;
}>;

const RECONNECT_BACKOFF = { firstMs: 250, maxMs: 5_000 };
const CLOCK_TIMEOUT_MS = 5_000;
const ENROL_TIMEOUT_MS = 30_000;
/** A handshake has no timeout of its own, and there may be another hub to try. */
const WELCOME_TIMEOUT_MS = 30_000;
/** The host may sleep or have its clock set, so the time to renew is worked out again at least this often. */
const MAX_RENEWAL_PAUSE_MS = 3_600_000;
const MIN_RENEWAL_INTERVAL_MS = 10_000;
const MAX_REMEMBERED_ERRORS = 20;

/** The agent's side of its connection to the hub. */
export class HubLink {
  readonly #parts: LinkParts;
  readonly #runId = randomUUID();
  readonly #journal: Journal;
  readonly #clock: HubClock;
  readonly #historyMark: HistoryMark;
  readonly #welcomed = new Wakeup();
  /** The errors that have been logged since the last connection, each of which is logged only once. */
  readonly #loggedErrors = new Set<string>();
  #identity: StoredIdentity | undefined;
  #attachedTo: Endpoint | undefined;
  /** The name of the CA that signs certificates, as the hub last gave it. */
  #signer = "";
  /** How often all hubs have been tried since the last connection. */
  #failedRounds = 0;

  constructor(parts: LinkParts, identity: AgentIdentity | undefined) {
    this.#parts = parts;
    this.#journal = new Journal(parts.folder.path);
    this.#historyMark = new HistoryMark(parts.folder.path);
    this.#clock = new HubClock(parts.nowMs ?? Date.now);
    this.#identity = identity && new StoredIdentity(parts.folder, identity);
  }

  /** Resolves to the hub that the agent is attached to, or else to the one in its settings. */
  async endpoint(): Promise<Endpoint> {
    return this.#attachedTo ?? this.#parts.findHub();
  }

  probe(stop: AbortSignal): HubProbe {
    const findAddress = async (): Promise<string> => (await this.endpoint()).address;
    return hubProbe(findAddress, () => this.#enrolled.trust, stop);
  }

  get #enrolled(): StoredIdentity {
    if (this.#identity === undefined) throw new Error("this host is not enrolled");
    return this.#identity;
  }

  /** Uses a connection of its own, so that a long transfer neither delays reports nor ends with their stream. */
  readonly #withHub: WithHub = async (work) => {
    const connection = new Connection((await this.endpoint()).address, this.#enrolled.trust);
    return work(connection.stub(HubServiceService)).finally(() => connection.close());
  };

  /** Runs `work` with a new connection to the provisioner's API, which the hub passes on. */
  async withProvisioner<T>(work: (calls: HubCalls) => Promise<T>, stop: AbortSignal): Promise<T> {
    const endpoint = await this.endpoint();
    const { current: identity, trust } = this.#enrolled;
    const connection = new Connection(endpoint.address, trust);
    const calls = {
      api: connection.stub(ProvisionerServiceService),
      host: identity.host,
      ca: firstCertificate(identity.ca),
      endpoint,
      probeHub: this.probe(stop),
    };
    return work(calls).finally(() => connection.close());
  }

  /** Connects to the hubs in turn, and reconnects whenever a stream ends, until the signal aborts. */
  async stayAttached(user: LinkUser, signal: AbortSignal): Promise<void> {
    let attempts = 0;
    while (!signal.aborted) {
      let hubCount = 1;
      try {
        const hubs = await this.#listHubs();
        hubCount = hubs.length;
        await this.#attach(hubs[attempts % hubCount] ?? hubs[0], user, signal);
      } catch (error) {
        await this.#logConnectionError(error, signal);
      }
      this.#attachedTo = undefined;
      attempts++;

      // Every hub gets one try between two pauses.
      if (attempts % hubCount === 0) {
        this.#failedRounds++;
        await sleep(backoffMs(RECONNECT_BACKOFF, this.#failedRounds), signal);
      }
    }
  }

  /** The hub in the settings comes first. Another machine's loopback address is left out, as it leads to this host. */
  async #listHubs(): Promise<[Endpoint, ...Endpoint[]]> {
    const configured = await this.#parts.findHub();
    const others = (this.#identity?.current.hubs ?? []).filter(
      ({ address }) => address !== configured.address && (!isLoopback(address) || isLoopback(configured.address)),
    );
    return [configured, ...others];
  }

  async #logConnectionError(error: unknown, signal: AbortSignal): Promise<void> {
    const message = await this.#explainConnectionError(error, signal);
    const logged = this.#loggedErrors;
    if (!logged.has(message) && !signal.aborted) this.#parts.log.warn({ error: message }, "no hub; still trying");
    if (logged.size > MAX_REMEMBERED_ERRORS) logged.clear();
    logged.add(message);
  }

  /** A certificate that seems out of date may only show that the clock is wrong, so the clock is checked first. */
  async #explainConnectionError(error: unknown, signal: AbortSignal): Promise<string> {
    const { nowMs = Date.now } = this.#parts;
    const message = messageOf(error);
    const hasExpired = this.#identity && this.#identity.certificate.expiresAt.getTime() < nowMs();
    if (!hasExpired && !/certificate (has expired|is not yet valid)/.test(message)) return message;

    const endpoint = await this.endpoint().catch(() => undefined);
    const contact = await withDeadline(signal, CLOCK_TIMEOUT_MS, (deadline) =>
      firstContact(endpoint?.publicAddress ?? "", nowMs, deadline),
    ).catch(() => undefined);
    const clockFault = contact && grossClockFault(contact.offsetMs);
    if (clockFault) return clockFault;
    return hasExpired ? "its certificate has expired; delete the Host, and enrol it again with --replace" : message;
  }

  async #enrol(
    { publicAddress: publicHub = "" }: Endpoint,
    facts: HostFacts,
    stop: AbortSignal,
  ): Promise<StoredIdentity> {
    const { folder, joinToken, nowMs } = this.#parts;
    const request = { folder, joinToken, publicHub, facts, nowMs };
    const identity = await withDeadline(stop, ENROL_TIMEOUT_MS, (signal) => enrol(request, signal));
    return new StoredIdentity(folder, identity);
  }

  /** Serves one connection from start to end. It ends by throwing, unless the agent stops. */
  async #attach(endpoint: Endpoint, user: LinkUser, stop: AbortSignal): Promise<void> {
    const facts = await this.#parts.system.facts();
    this.#identity ??= await this.#enrol(endpoint, facts, stop);

    const hello = { facts, runId: this.#runId, historyMark: await this.#historyMark.read() };
    const connection = new Connection(endpoint.address, this.#identity.trust);
    const stream = stopper();
    const welcomeTimer = setTimeout(() => stream.abort(), WELCOME_TIMEOUT_MS);

    const serve = async (signal: AbortSignal): Promise<void> => {
      const hub = connection.stub(HubServiceService);
      void untilAborted(signal).then(() => stream.abort());
      const { send, responses } = hub.attach(stream.signal);
      const session = { hub, user, send, signal, stop };
      send({ message: { $case: "hello", value: hello } });

      await this.#receive(session, responses, async () => {
        clearTimeout(welcomeTimer);
        await this.#onAttached(session, endpoint, facts);
      });
      if (signal.aborted) return;
      throw new Error(
        stream.signal.aborted ? `the hub at ${endpoint.address} does not answer` : "the hub closed the stream",
      );
    };

    try {
      // There is no deadline. The signal aborts when `serve` ends, which stops the session's background tasks.
      await withDeadline(stop, Number.POSITIVE_INFINITY, serve);
    } finally {
      clearTimeout(welcomeTimer);
      connection.close();
    }
  }

  /**
   * Handles the hub's messages in order. `onAttached` is called at the first one that does not come from a standby hub.
   */
  async #receive(
    session: HubSession,
    responses: AsyncIterable<AttachResponse>,
    onAttached: () => Promise<void>,
  ): Promise<void> {
    for await (const response of responses) {
      const { message } = response;
      if (message?.$case === "welcome") {
        await this.#applyWelcome(message.value);
        if (!message.value.leading) continue;
      }
      if (this.#attachedTo === undefined) await onAttached();
      await this.#handle(session, response);
    }
  }

  async #applyWelcome({ hubs, caCertificates: ca, signer }: Welcome): Promise<void> {
    await this.#enrolled.change({ hubs, ca });
    await this.#parts.onTrust?.(ca);
    this.#signer = signer;
    this.#welcomed.wake();
  }

  /** Starts the tasks that last as long as the stream: reporting, renewing the certificate, and comparing clocks. */
  async #onAttached(session: HubSession, endpoint: Endpoint, facts: HostFacts): Promise<void> {
    const { hub, user, send, signal } = session;
    const identity = this.#enrolled;
    this.#attachedTo = endpoint;
    this.#failedRounds = 0;
    this.#loggedErrors.clear();
    this.#parts.log.info({ hub: endpoint.address }, "connected to the hub");
    await identity.change({ hardware: hardwareOf(facts) });

    // The call shares the stream's connection, so its answer shows that the reports before it have arrived.
    const untilReceived = (): Promise<unknown> => hub.confirm({}, signal).catch(this.#logFailure);
    const sources = { ...this.#parts, ...user, identity, clock: this.#clock, untilReceived };
    keepReporting(sources, (value) => send({ message: { $case: "report", value } }), signal).catch(this.#logFailure);

    this.#keepRenewing(session).catch(this.#logFailure);

    const askTime = async (): Promise<Date | undefined> => (await hub.confirm({}, signal)).now;
    void this.#clock.follow(askTime, () => user.reconciler.changed.wake(), signal);
  }

  async #handle(
    { user, send, stop }: HubSession,
    { message, traceparent, historyMark }: AttachResponse,
  ): Promise<void> {
    // The mark is stored before the agent acts, so that the agent never has a state that is newer than its mark.
    // A full disk must not keep it from acting, though.
    if (historyMark) {
      await this.#historyMark.store(historyMark).catch((error: unknown) => {
        this.#parts.log.warn({ error: messageOf(error) }, "cannot keep the hub's mark");
      });
    }

    if (message?.$case === "assignment") await user.assign(message.value, traceparent);
    if (message?.$case === "question") {
      const parts = { ...this.#parts, journal: this.#journal, reconciler: user.reconciler, withHub: this.#withHub };
      answer(message.value, parts, stop).then(
        (value) => send({ message: { $case: "answer", value: this.#withClockHint(value) } }),
        this.#logFailure,
      );
    }
  }

  readonly #logFailure = (error: unknown): void => {
    this.#parts.log.warn({ error: messageOf(error) }, "cannot report to the hub");
  };

  /** When a wrong clock makes a token or a certificate fail, the error does not mention the clock. */
  #withClockHint(reply: Answer): Answer {
    const { fault } = this.#clock;
    return reply.error && fault ? { ...reply, error: `${fault}. That may be why: ${reply.error}` } : reply;
  }

  /** Renews the certificate when it is old enough, or when the hub has begun to sign with another CA. */
  async #keepRenewing(session: HubSession): Promise<void> {
    const { signal } = session;
    while (!signal.aborted) {
      const { renewAtMs, issuer } = this.#enrolled.certificate;
      const dueInMs = renewAtMs - Date.now();
      const hasOtherSigner = this.#signer !== "" && this.#signer !== issuer;
      const isDue = dueInMs <= 0 || hasOtherSigner;

      if (isDue) await this.#renewCertificate(session);
      await this.#welcomed.wait(isDue ? MIN_RENEWAL_INTERVAL_MS : Math.min(MAX_RENEWAL_PAUSE_MS, dueInMs), signal);
    }
  }

  async #renewCertificate({ hub, user, signal }: HubSession): Promise<void> {
    const { system, log } = this.#parts;
    try {
      const renewed = await renew(hub, await system.facts(), signal);
      await this.#enrolled.change(renewed);
      log.info({}, "renewed the certificate");
      user.reconciler.changed.wake();
    } catch (error) {
      if (!signal.aborted) log.warn({ error: messageOf(error) }, "cannot renew the certificate");
    }
  }
}
