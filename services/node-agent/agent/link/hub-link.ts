import { randomUUID } from "node:crypto";
import {
  type Answer,
  type Assignment,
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
import { type Clock, grossClockFault, HubClock } from "./hub-clock.js";
import { hubProbe } from "./hub-probe.js";
import { enrol, hardwareOf, renew } from "./identity.js";
import { KeptIdentity } from "./kept-identity.js";
import { KeptMark } from "./kept-mark.js";
import { keepReporting, type ReportSources } from "./reports.js";

export type LinkParts = Readonly<{
  folder: StateFolder;
  system: HostSystem;
  kubernetes: KubernetesNode | undefined;
  joinToken: string;
  findHub: () => Promise<Endpoint>;
  /** Called with the CAs that the hub says to trust. */
  onTrust?: (ca: string) => Promise<void>;
  log: AgentLog;
  /** This host's clock, as it is compared with the hub's. */
  nowMs?: Clock;
}>;

export type LinkUser = Pick<ReportSources, "reconciler" | "balancer" | "apiAddress" | "warnings"> &
  Readonly<{ assign(assignment: Assignment, traceparent: string): Promise<void> }>;

const RECONNECT = { firstMs: 250, maxMs: 5_000 };
const CLOCK_WITHIN_MS = 5_000;
/** A handshake has no limit of its own, and there may be another hub to try. */
const WELCOME_WITHIN_MS = 30_000;

/** The agent's side of its connection to the hub. */
export class HubLink {
  readonly #parts: LinkParts;
  readonly #runId = randomUUID();
  readonly #journal: Journal;
  readonly #clock: HubClock;
  readonly #mark: KeptMark;
  #identity: KeptIdentity | undefined;
  #attachedTo: Endpoint | undefined;
  #signer = "";
  readonly #welcomed = new Wakeup();

  constructor(parts: LinkParts, identity: AgentIdentity | undefined) {
    this.#parts = parts;
    this.#journal = new Journal(parts.folder.path);
    this.#mark = new KeptMark(parts.folder.path);
    this.#clock = new HubClock(parts.nowMs ?? Date.now);
    this.#identity = identity && new KeptIdentity(parts.folder, identity);
  }

  /** The hub that it is attached to, or else the one that it was given. */
  async endpoint(): Promise<Endpoint> {
    return this.#attachedTo ?? this.#parts.findHub();
  }

  probe(stop: AbortSignal): HubProbe {
    const findAddress = async (): Promise<string> => (await this.endpoint()).address;
    return hubProbe(findAddress, () => this.#enrolled.trust, stop);
  }

  get #enrolled(): KeptIdentity {
    if (this.#identity === undefined) throw new Error("this host is not enrolled");
    return this.#identity;
  }

  /** On a connection of its own, so that a long transfer neither delays reports nor ends with their stream. */
  readonly #withHub: WithHub = async (work) => {
    const connection = new Connection((await this.endpoint()).address, this.#enrolled.trust);
    return work(connection.stub(HubServiceService)).finally(() => connection.close());
  };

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

  async stayAttached(user: LinkUser, signal: AbortSignal): Promise<void> {
    const { log } = this.#parts;
    const logged = new Set<string>();
    let failures = 0;
    let turn = 0;
    const onAttached = (): void => {
      failures = 0;
      logged.clear();
      log.info({ hub: this.#attachedTo?.address }, "connected to the hub");
    };
    while (!signal.aborted) {
      let amount = 1;
      const attempt = async (): Promise<void> => {
        const hubs = await this.#hubs();
        amount = hubs.length;
        await this.#attach(hubs[turn % amount] ?? hubs[0], user, onAttached, signal);
      };
      await attempt().catch(async (error: unknown) => {
        const message = await this.#explain(error, signal);
        if (!logged.has(message) && !signal.aborted) log.warn({ error: message }, "no hub; still trying");
        if (logged.size > 20) logged.clear();
        logged.add(message);
      });
      this.#attachedTo = undefined;
      // Every hub gets one try between two pauses.
      if (++turn % amount === 0) await sleep(backoffMs(RECONNECT, ++failures), signal);
    }
  }

  async #explain(error: unknown, signal: AbortSignal): Promise<string> {
    const { nowMs = Date.now } = this.#parts;
    const expired = this.#identity && this.#identity.certificate.expiresAt.getTime() < nowMs();
    if (!expired && !/certificate (has expired|is not yet valid)/.test(messageOf(error))) return messageOf(error);
    const publicHub = (await this.endpoint().catch(() => undefined))?.publicAddress ?? "";
    const ask = async (soon: AbortSignal): Promise<number> => (await firstContact(publicHub, nowMs, soon)).offsetMs;
    const clockFault = grossClockFault(await withDeadline(signal, CLOCK_WITHIN_MS, ask).catch(() => 0));
    if (clockFault) return clockFault;
    return expired
      ? "its certificate has expired; delete the Host, and enrol it again with --replace"
      : messageOf(error);
  }

  /** The one that it was given comes first. Another machine's loopback address would only lead to this host. */
  async #hubs(): Promise<[Endpoint, ...Endpoint[]]> {
    const given = await this.#parts.findHub();
    const others = (this.#identity?.current.hubs ?? []).filter(
      ({ address }) => address !== given.address && (!isLoopback(address) || isLoopback(given.address)),
    );
    return [given, ...others];
  }

  async #heed({ hubs, caCertificates: ca, signer }: Welcome): Promise<void> {
    await this.#enrolled.change({ hubs, ca });
    await this.#parts.onTrust?.(ca);
    this.#signer = signer;
    this.#welcomed.wake();
  }

  /** One connection's life. It ends by throwing, unless the signal aborts. */
  async #attach(endpoint: Endpoint, user: LinkUser, onAttached: () => void, stop: AbortSignal): Promise<void> {
    const { folder, system, joinToken, log, nowMs } = this.#parts;
    const { address, publicAddress: publicHub = "" } = endpoint;
    const facts = await system.facts();
    this.#identity ??= new KeptIdentity(
      folder,
      await withDeadline(stop, 30_000, (signal) => enrol({ folder, joinToken, publicHub, facts, nowMs }, signal)),
    );

    const identity = this.#identity;
    const hello = { facts, runId: this.#runId, historyMark: await this.#mark.read() };
    const connection = new Connection(address, identity.trust);
    const stream = stopper();
    const giveUp = setTimeout(() => stream.abort(), WELCOME_WITHIN_MS);
    await withDeadline(stop, Number.POSITIVE_INFINITY, async (signal) => {
      const hub = connection.stub(HubServiceService);
      void untilAborted(signal).then(() => stream.abort());
      const { send, responses } = hub.attach(stream.signal);
      send({ message: { $case: "hello", value: hello } });
      const logFailure = (error: unknown): void => log.warn({ error: messageOf(error) }, "cannot report to the hub");
      for await (const { message, traceparent, historyMark } of responses) {
        if (message?.$case === "welcome") await this.#heed(message.value);
        if (message?.$case === "welcome" && !message.value.leading) continue;
        if (this.#attachedTo === undefined) {
          this.#attachedTo = endpoint;
          clearTimeout(giveUp);
          onAttached();
          await this.#enrolled.change({ hardware: hardwareOf(facts) });
          // The call shares the stream's connection, so its answer shows that the reports before it have arrived.
          const untilReceived = (): Promise<unknown> => hub.confirm({}, signal).catch(logFailure);
          const sources = { ...this.#parts, ...user, identity, clock: this.#clock, untilReceived };
          keepReporting(sources, (value) => send({ message: { $case: "report", value } }), signal).catch(logFailure);
          this.#keepRenewing(hub, user, signal).catch(logFailure);
          const askTime = async (): Promise<Date | undefined> => (await hub.confirm({}, signal)).now;
          void this.#clock.follow(askTime, () => user.reconciler.changed.wake(), signal);
        }
        // Before the agent acts, so that it never has a state that it could not testify to. A full disk must not stop it.
        if (historyMark)
          await this.#mark
            .keep(historyMark)
            .catch((error: unknown) => log.warn({ error: messageOf(error) }, "cannot keep the hub's mark"));
        if (message?.$case === "assignment") await user.assign(message.value, traceparent);
        if (message?.$case === "question") {
          const parts = { ...this.#parts, journal: this.#journal, reconciler: user.reconciler, withHub: this.#withHub };
          answer(message.value, parts, stop).then(
            (value) => send({ message: { $case: "answer", value: this.#blamingClock(value) } }),
            logFailure,
          );
        }
      }
      if (!signal.aborted)
        throw new Error(stream.signal.aborted ? `the hub at ${address} does not answer` : "the hub closed the stream");
    }).finally(() => {
      clearTimeout(giveUp);
      connection.close();
    });
  }

  /** Tokens and certificates fail in words that do not point at the clock. */
  #blamingClock(answer: Answer): Answer {
    const { fault } = this.#clock;
    return answer.error && fault ? { ...answer, error: `${fault}. That may be why: ${answer.error}` } : answer;
  }

  async #keepRenewing(
    hub: Stub<typeof HubServiceService>,
    { reconciler }: LinkUser,
    signal: AbortSignal,
  ): Promise<void> {
    const { system, log } = this.#parts;
    for (let pauseMs = 0; !signal.aborted; await this.#welcomed.wait(pauseMs, signal)) {
      const { renewAtMs, issuer } = this.#enrolled.certificate;
      // In steps of an hour at most, as the host may sleep or its clock be set.
      pauseMs = Math.min(3_600_000, renewAtMs - Date.now());
      if (pauseMs > 0 && (this.#signer === "" || this.#signer === issuer)) continue;
      pauseMs = 10_000;
      try {
        await this.#enrolled.change(await renew(hub, await system.facts(), signal));
        log.info({}, "renewed the certificate");
        reconciler.changed.wake();
      } catch (error) {
        if (!signal.aborted) log.warn({ error: messageOf(error) }, "cannot renew the certificate");
      }
    }
  }
}
