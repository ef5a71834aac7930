import { deepEqual } from "fast-equals";
import { HostStatus, type Report } from "../../../../libs/api/index.js";
import type { KubernetesNode } from "../kubernetes/node.js";
import type { Reconciler } from "../reconciler.js";
import type { HostSystem } from "../system/host-system.js";
import type { ApiAddressHolder } from "../workers/api-address.js";
import type { Balancer } from "../workers/balancer.js";
import type { HubClock } from "./hub-clock.js";
import type { KeptIdentity } from "./kept-identity.js";

export type ReportSources = Readonly<{
  system: HostSystem;
  kubernetes: KubernetesNode | undefined;
  reconciler: Reconciler;
  balancer: Balancer;
  apiAddress: ApiAddressHolder;
  identity: KeptIdentity;
  clock: HubClock;
  warnings(): string[];
  /** Resolves once the hub has received all that was sent before. */
  untilReceived(): Promise<unknown>;
}>;

const FACTS_STAY_FRESH_MS = 50_000;

/** Sends how the host stands, and again whenever that changes, for as long as one connection lasts. */
export async function keepReporting(
  { system, kubernetes, reconciler, balancer, apiAddress, identity, clock, warnings, untilReceived }: ReportSources,
  send: (report: Report) => void,
  signal: AbortSignal,
): Promise<void> {
  let facts = await system.facts();
  let factsAtMs = performance.now();
  let { ownAddresses } = apiAddress;
  let sent: Report | undefined;
  kubernetes?.onChange(() => reconciler.changed.wake(), signal);
  while (!signal.aborted) {
    // The wait begins first, so that a change that comes while this report is put together is not missed.
    const changed = reconciler.changed.wait(Number.POSITIVE_INFINITY, signal);
    if (performance.now() - factsAtMs > FACTS_STAY_FRESH_MS || ownAddresses !== apiAddress.ownAddresses) {
      ownAddresses = apiAddress.ownAddresses;
      facts = await system.facts();
      factsAtMs = performance.now();
    }
    const report = reconciler.takeReport();
    if (report) {
      const status = report.status ?? HostStatus.create();
      const { expiresAt, issuer } = identity.certificate;
      status.facts = { ...facts, certificateExpiresAt: expiresAt, certificateIssuer: issuer };
      status.warnings.push(...warnings(), ...[clock.fault].filter((fault) => fault !== undefined));
      status.balancers = balancer.reports;
      status.apiAddress = apiAddress.report;
      status.kubernetes = await kubernetes?.status();
      if (!deepEqual(report, sent)) send(report);
      if (report.done.some(({ change }) => change?.area === "hostname")) factsAtMs = Number.NEGATIVE_INFINITY;
      if (report.done.some(({ change }) => change?.action === "reboot")) {
        await untilReceived();
        reconciler.rebootAnnounced.wake();
      }
      sent = { ...report, done: [], spans: [] };
    }
    if (Number.isFinite(factsAtMs)) await changed;
  }
}
