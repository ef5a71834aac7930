import { randomUUID } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import {
  Answer,
  type Assignment,
  type AttachRequest,
  HostStatus,
  HubServiceService,
  ProvisionerServiceService,
  type Question,
  type Report,
} from "../../../libs/api/index.js";
import { messageOf } from "../../../libs/base/errors.js";
import { backoffMs, sleep, withDeadline } from "../../../libs/base/waiting.js";
import { durationMs } from "../../../libs/manifest/units.js";
import { Connection, type Stub } from "../../../libs/rpc/client.js";
import type { Endpoint } from "../../../libs/system/peers.js";
import type { Balancer } from "../balancer/balancer.js";
import type { HubCalls } from "../containers/container-start.js";
import type { HostSystem } from "../drivers/host-system.js";
import { preview } from "../drivers/preview.js";
import type { KubernetesNode } from "../kubernetes/node.js";
import { enrol, hardwareOf, renew, validityOf } from "./identity.js";
import { Journal } from "./journal.js";
import type { AgentLog } from "./log.js";
import { goalOf, type Reconciler } from "./reconciler.js";
import type { AgentIdentity, StateFolder } from "./state-folder.js";

export type LinkParts = Readonly<{
  folder: StateFolder;
  system: HostSystem;
  kubernetes: KubernetesNode | undefined;
  joinToken: string;
  findHub: () => Promise<Endpoint>;
  log: AgentLog;
}>;

export type LinkUser = Readonly<{
  reconciler: Reconciler;
  balancer: Balancer;
  assign(assignment: Assignment): Promise<void>;
  warnings(): string[];
}>;

type Send = (request: AttachRequest) => void;

const RECONNECT = { firstMs: 250, longestMs: 5_000 };
const PROBE_WITHIN_MS = 5_000;
const FACTS_STAY_FRESH_MS = 50_000;

/** The agent's side of its connection to the hub. */
export class HubLink {
  readonly #parts: LinkParts;
  readonly #runId = randomUUID();
  readonly #journal: Journal;
  #identity: AgentIdentity | undefined;
  #expiresAt: Date | undefined;

  constructor(parts: LinkParts, identity: AgentIdentity | undefined) {
    this.#parts = parts;
    this.#journal = new Journal(parts.folder.path);
    this.#identity = identity;
    this.#expiresAt = identity && validityOf(identity).expiresAt;
  }

  /** Whether a new connection succeeds. */
  async probe(stop: AbortSignal): Promise<boolean> {
    const endpoint = await this.#parts.findHub().catch(() => undefined);
    if (endpoint === undefined || this.#identity === undefined) return false;
    const connection = new Connection(endpoint.address, this.#identity);
    return withDeadline(stop, PROBE_WITHIN_MS, (signal) => connection.stub(HubServiceService).confirm({}, signal))
      .then(Boolean, () => false)
      .finally(() => connection.close());
  }

  async withProvisioner<T>(work: (calls: HubCalls) => Promise<T>, stop: AbortSignal): Promise<T> {
    const [endpoint, identity] = [await this.#parts.findHub(), this.#identity];
    if (identity === undefined) throw new Error("this host is not enrolled");
    const connection = new Connection(endpoint.address, identity);
    const calls = {
      api: connection.stub(ProvisionerServiceService),
      host: identity.host,
      ca: identity.ca,
      endpoint,
      probeHub: () => this.probe(stop),
    };
    return work(calls).finally(() => connection.close());
  }

  async stayAttached(user: LinkUser, signal: AbortSignal): Promise<void> {
    const { log } = this.#parts;
    let [failures, lastError] = [0, ""];
    const onAttached = (): void => {
      [failures, lastError] = [0, ""];
      log.info({}, "connected to the hub");
    };
    while (!signal.aborted) {
      await this.#attach(user, onAttached, signal).catch((error: unknown) => {
        const expired = this.#expiresAt && this.#expiresAt.getTime() < Date.now();
        const message = expired
          ? "its certificate has expired; delete the Host, and enrol it again with --replace"
          : messageOf(error);
        if (message !== lastError && !signal.aborted) log.warn({ error: message }, "no hub; still trying");
        lastError = message;
      });
      await sleep(backoffMs(RECONNECT, ++failures), signal);
    }
  }

  async #keep(identity: AgentIdentity): Promise<void> {
    if (!isDeepStrictEqual(identity, this.#identity)) await this.#parts.folder.keepIdentity(identity);
    [this.#identity, this.#expiresAt] = [identity, validityOf(identity).expiresAt];
  }

  /** One connection's life. It ends by throwing, unless the signal aborts. */
  async #attach(user: LinkUser, onAttached: () => void, stop: AbortSignal): Promise<void> {
    const { folder, system, joinToken, findHub, log } = this.#parts;
    const [{ address, publicAddress: publicHub = "" }, facts] = [await findHub(), await system.facts()];
    this.#identity ??= await withDeadline(stop, 30_000, (signal) =>
      enrol({ folder, joinToken, publicHub, facts }, signal),
    );
    const identity = this.#identity;

    const connection = new Connection(address, identity);
    await withDeadline(stop, Number.POSITIVE_INFINITY, async (signal) => {
      const hub = connection.stub(HubServiceService);
      const { send, responses } = hub.attach(signal);
      send({ message: { $case: "hello", value: { facts, runId: this.#runId } } });
      const logFailure = (error: unknown): void => log.warn({ error: messageOf(error) }, "cannot report to the hub");
      let attached = false;
      for await (const { message } of responses) {
        if (!attached) {
          attached = true;
          onAttached();
          await this.#keep({ ...identity, hardware: hardwareOf(facts) });
          this.#sendReports(user, send, signal).catch(logFailure);
          this.#keepRenewing(hub, user, signal).catch(logFailure);
        }
        if (message?.$case === "assignment") await user.assign(message.value);
        if (message?.$case === "question") {
          this.#answer(message.value, user, stop).then(
            (value) => send({ message: { $case: "answer", value } }),
            logFailure,
          );
        }
      }
      if (!signal.aborted) throw new Error("the hub closed the stream");
    }).finally(() => connection.close());
  }

  async #sendReports({ reconciler, balancer, warnings }: LinkUser, send: Send, signal: AbortSignal): Promise<void> {
    const { system, kubernetes } = this.#parts;
    let [facts, factsAtMs] = [await system.facts(), performance.now()];
    let sent: Report | undefined;
    kubernetes?.onChange(() => reconciler.news.wake(), signal);
    while (!signal.aborted) {
      // Begun first, so that news that comes while this report is put together is not missed.
      const news = reconciler.news.wait(Number.POSITIVE_INFINITY, signal);
      if (performance.now() - factsAtMs > FACTS_STAY_FRESH_MS)
        [facts, factsAtMs] = [await system.facts(), performance.now()];
      const report = reconciler.takeReport();
      if (report) {
        const status = report.status ?? HostStatus.create();
        status.facts = { ...facts, certificateExpiresAt: this.#expiresAt };
        status.warnings.push(...warnings());
        status.balancers = balancer.reports;
        status.kubernetes = await kubernetes?.status();
        if (!isDeepStrictEqual(report, sent)) send({ message: { $case: "report", value: report } });
        if (report.done.some(({ change }) => change?.area === "hostname")) factsAtMs = Number.NEGATIVE_INFINITY;
        sent = { ...report, done: [] };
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
    for (let pauseMs = 0; this.#identity && !signal.aborted; await sleep(pauseMs, signal)) {
      // In steps of an hour at most, as the host may sleep or its clock be set.
      pauseMs = Math.min(3_600_000, validityOf(this.#identity).renewAtMs - Date.now());
      if (pauseMs > 0) continue;
      pauseMs = 10_000;
      try {
        await this.#keep(await renew(this.#identity, hub, await system.facts(), signal));
        log.info({}, "renewed the certificate");
        reconciler.news.wake();
      } catch (error) {
        if (!signal.aborted) log.warn({ error: messageOf(error) }, "cannot renew the certificate");
      }
    }
  }

  async #answer(
    { id, preview: supposed, operation, operationId, input }: Question,
    { reconciler }: LinkUser,
    stop: AbortSignal,
  ): Promise<Answer> {
    const { system, kubernetes, folder } = this.#parts;
    if (operation?.node && kubernetes) {
      const work = async (): Promise<string> => {
        if (folder.holdUnder(reconciler.assignment)) throw new Error("the host is held");
        return withDeadline(stop, durationMs(operation.timeout) || Number.POSITIVE_INFINITY, (signal) =>
          kubernetes.run(operation, input, signal),
        );
      };
      return Answer.fromPartial({ id, ...(await this.#journal.once(operationId, work, stop)) });
    }
    try {
      if (supposed) return Answer.fromPartial({ id, ...(await preview(system, goalOf(supposed))) });
      if (operation?.logs) return Answer.fromPartial({ id, output: await system.readLogs(operation.logs) });
      return Answer.fromPartial({ id, error: operation ? "this agent is too old for the operation; upgrade it" : "" });
    } catch (error) {
      return Answer.fromPartial({ id, error: messageOf(error) });
    }
  }
}
