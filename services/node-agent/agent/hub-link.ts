import { randomUUID } from "node:crypto";
import { deepEqual } from "fast-equals";
import {
  type Answer,
  type Assignment,
  type AttachRequest,
  HostStatus,
  HubServiceService,
  ProvisionerServiceService,
  type Report,
  type Welcome,
} from "../../../libs/api/index.js";
import { isLoopback } from "../../../libs/base/address.js";
import { messageOf } from "../../../libs/base/errors.js";
import { backoffMs, Limiter, sleep, stopper, untilAborted, Wakeup, withDeadline } from "../../../libs/base/waiting.js";
import { firstCertificate, issuerOf } from "../../../libs/pki/identity.js";
import { Connection, type Stub } from "../../../libs/rpc/client.js";
import type { Endpoint } from "../../../libs/system/peers.js";
import type { ApiAddressHolder } from "../balancer/api-address.js";
import type { Balancer } from "../balancer/balancer.js";
import type { HubCalls } from "../containers/container-start.js";
import type { HostSystem } from "../drivers/host-system.js";
import type { WithHub } from "../kubernetes/backups/transfer.js";
import type { KubernetesNode } from "../kubernetes/node.js";
import { answer } from "./answers.js";
import { firstContact } from "./first-contact.js";
import { type Clock, grossClockFault, HubClock } from "./hub-clock.js";
import { enrol, hardwareOf, renew, validityOf } from "./identity.js";
import { Journal } from "./journal.js";
import type { AgentLog } from "./log.js";
import type { Reconciler } from "./reconciler.js";
import type { AgentIdentity, StateFolder } from "./state-folder.js";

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

export type LinkUser = Readonly<{
  reconciler: Reconciler;
  balancer: Balancer;
  apiAddress: ApiAddressHolder;
  assign(assignment: Assignment, traceparent: string): Promise<void>;
  warnings(): string[];
}>;

type Send = (request: AttachRequest) => void;

const RECONNECT = { firstMs: 250, longestMs: 5_000 };
const PROBE_WITHIN_MS = 5_000;
/** A handshake has no limit of its own, and there may be another hub to try. */
const WELCOME_WITHIN_MS = 30_000;
const FACTS_STAY_FRESH_MS = 50_000;

/** The agent's side of its connection to the hub. */
export class HubLink {
  readonly #parts: LinkParts;
  readonly #runId = randomUUID();
  readonly #journal: Journal;
  readonly #clock: HubClock;
  #identity: AgentIdentity | undefined;
  #expiresAt: Date | undefined;
  #issuer = "";
  #attachedTo: Endpoint | undefined;
  #signer = "";
  /** A renewal and a welcome can come at once, and each changes a part of the identity. */
  readonly #keeping = new Limiter(1);
  readonly #welcomed = new Wakeup();

  constructor(parts: LinkParts, identity: AgentIdentity | undefined) {
    this.#parts = parts;
    this.#journal = new Journal(parts.folder.path);
    this.#clock = new HubClock(parts.nowMs ?? Date.now);
    this.#identity = identity;
    this.#expiresAt = identity && validityOf(identity).expiresAt;
  }

  /** The hub that it is attached to, or else the one that it was given. */
  async endpoint(): Promise<Endpoint> {
    return this.#attachedTo ?? this.#parts.findHub();
  }

  /** Whether a new connection succeeds. */
  async probe(stop: AbortSignal): Promise<boolean> {
    const endpoint = await this.endpoint().catch(() => undefined);
    if (endpoint === undefined || this.#identity === undefined) return false;
    const connection = new Connection(endpoint.address, this.#identity);
    return withDeadline(stop, PROBE_WITHIN_MS, (signal) => connection.stub(HubServiceService).confirm({}, signal))
      .then(Boolean, () => false)
      .finally(() => connection.close());
  }

  /** On a connection of its own, so that a long transfer neither delays reports nor ends with their stream. */
  readonly #withHub: WithHub = async (work) => {
    if (this.#identity === undefined) throw new Error("this host is not enrolled");
    const connection = new Connection((await this.endpoint()).address, this.#identity);
    return work(connection.stub(HubServiceService)).finally(() => connection.close());
  };

  async withProvisioner<T>(work: (calls: HubCalls) => Promise<T>, stop: AbortSignal): Promise<T> {
    const [endpoint, identity] = [await this.endpoint(), this.#identity];
    if (identity === undefined) throw new Error("this host is not enrolled");
    const connection = new Connection(endpoint.address, identity);
    const calls = {
      api: connection.stub(ProvisionerServiceService),
      host: identity.host,
      ca: firstCertificate(identity.ca),
      endpoint,
      probeHub: () => this.probe(stop),
    };
    return work(calls).finally(() => connection.close());
  }

  async stayAttached(user: LinkUser, signal: AbortSignal): Promise<void> {
    const { log } = this.#parts;
    const logged = new Set<string>();
    let [failures, turn] = [0, 0];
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
    const expired = this.#expiresAt && this.#expiresAt.getTime() < nowMs();
    if (!expired && !/certificate (has expired|is not yet valid)/.test(messageOf(error))) return messageOf(error);
    const publicHub = (await this.endpoint().catch(() => undefined))?.publicAddress ?? "";
    const ask = async (soon: AbortSignal): Promise<number> => (await firstContact(publicHub, nowMs, soon)).offsetMs;
    const clockFault = grossClockFault(await withDeadline(signal, PROBE_WITHIN_MS, ask).catch(() => 0));
    if (clockFault) return clockFault;
    return expired
      ? "its certificate has expired; delete the Host, and enrol it again with --replace"
      : messageOf(error);
  }

  /** The one that it was given comes first. Another machine's loopback address would only lead to this host. */
  async #hubs(): Promise<[Endpoint, ...Endpoint[]]> {
    const given = await this.#parts.findHub();
    const others = (this.#identity?.hubs ?? []).filter(
      ({ address }) => address !== given.address && (!isLoopback(address) || isLoopback(given.address)),
    );
    return [given, ...others];
  }

  async #heed({ hubs, caCertificates: ca, signer }: Welcome): Promise<void> {
    await this.#keep({ hubs, ca });
    await this.#parts.onTrust?.(ca);
    this.#signer = signer;
    this.#welcomed.wake();
  }

  #keep(change: Partial<AgentIdentity>): Promise<void> {
    return this.#keeping.run(async () => {
      const identity = this.#identity && { ...this.#identity, ...change };
      if (identity === undefined) return;
      if (!deepEqual(identity, this.#identity)) await this.#parts.folder.keepIdentity(identity);
      else if (this.#issuer !== "") return;
      [this.#identity, this.#expiresAt, this.#issuer] = [
        identity,
        validityOf(identity).expiresAt,
        issuerOf(identity.certificate),
      ];
    });
  }

  /** One connection's life. It ends by throwing, unless the signal aborts. */
  async #attach(
    endpoint: Endpoint,

    user: LinkUser,
    onAttached: () => void,
    stop: AbortSignal,
  ): Promise<void> {
    const { folder, system, joinToken, log, nowMs } = this.#parts;
    const [{ address, publicAddress: publicHub = "" }, facts] = [endpoint, await system.facts()];
    this.#identity ??= await withDeadline(stop, 30_000, (signal) =>
      enrol({ folder, joinToken, publicHub, facts, nowMs }, signal),
    );

    const connection = new Connection(address, this.#identity);
    const stream = stopper();
    const giveUp = setTimeout(() => stream.abort(), WELCOME_WITHIN_MS);
    await withDeadline(stop, Number.POSITIVE_INFINITY, async (signal) => {
      const hub = connection.stub(HubServiceService);
      void untilAborted(signal).then(() => stream.abort());
      const { send, responses } = hub.attach(stream.signal);
      send({ message: { $case: "hello", value: { facts, runId: this.#runId } } });
      const logFailure = (error: unknown): void => log.warn({ error: messageOf(error) }, "cannot report to the hub");
      for await (const { message, traceparent } of responses) {
        if (message?.$case === "welcome") await this.#heed(message.value);
        if (message?.$case === "welcome" && !message.value.leading) continue;
        if (this.#attachedTo === undefined) {
          this.#attachedTo = endpoint;
          clearTimeout(giveUp);
          onAttached();
          await this.#keep({ hardware: hardwareOf(facts) });
          this.#sendReports(user, send, signal).catch(logFailure);
          this.#keepRenewing(hub, user, signal).catch(logFailure);
          const askTime = async (): Promise<Date | undefined> => (await hub.confirm({}, signal)).now;
          void this.#clock.follow(askTime, () => user.reconciler.news.wake(), signal);
        }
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

  async #sendReports(
    { reconciler, balancer, apiAddress, warnings }: LinkUser,
    send: Send,
    signal: AbortSignal,
  ): Promise<void> {
    const { system, kubernetes } = this.#parts;
    let [facts, factsAtMs] = [await system.facts(), performance.now()];
    let { ownAddresses } = apiAddress;
    let sent: Report | undefined;
    kubernetes?.onChange(() => reconciler.news.wake(), signal);
    while (!signal.aborted) {
      // Begun first, so that news that comes while this report is put together is not missed.
      const news = reconciler.news.wait(Number.POSITIVE_INFINITY, signal);
      if (performance.now() - factsAtMs > FACTS_STAY_FRESH_MS || ownAddresses !== apiAddress.ownAddresses)
        [ownAddresses, facts, factsAtMs] = [apiAddress.ownAddresses, await system.facts(), performance.now()];
      const report = reconciler.takeReport();
      if (report) {
        const status = report.status ?? HostStatus.create();
        status.facts = { ...facts, certificateExpiresAt: this.#expiresAt, certificateIssuer: this.#issuer };
        status.warnings.push(...warnings(), ...[this.#clock.fault].filter((fault) => fault !== undefined));
        status.balancers = balancer.reports;
        status.apiAddress = apiAddress.report;
        status.kubernetes = await kubernetes?.status();
        if (!deepEqual(report, sent)) send({ message: { $case: "report", value: report } });
        if (report.done.some(({ change }) => change?.area === "hostname")) factsAtMs = Number.NEGATIVE_INFINITY;
        sent = { ...report, done: [], spans: [] };
      }
      if (Number.isFinite(factsAtMs)) await news;
    }
  }

  async #keepRenewing(
    hub: Stub<typeof HubServiceService>,
    { reconciler }: LinkUser,
    signal: AbortSignal,
  ): Promise<void> {
    const { system, log } = this.#parts;
    for (let pauseMs = 0; this.#identity && !signal.aborted; await this.#welcomed.wait(pauseMs, signal)) {
      // In steps of an hour at most, as the host may sleep or its clock be set.
      pauseMs = Math.min(3_600_000, validityOf(this.#identity).renewAtMs - Date.now());
      if (pauseMs > 0 && (this.#signer === "" || this.#signer === this.#issuer)) continue;
      pauseMs = 10_000;
      try {
        await this.#keep(await renew(hub, await system.facts(), signal));
        log.info({}, "renewed the certificate");
        reconciler.news.wake();
      } catch (error) {
        if (!signal.aborted) log.warn({ error: messageOf(error) }, "cannot renew the certificate");
      }
    }
  }
}
