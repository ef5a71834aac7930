import { deepEqual } from "fast-equals";
import { type HostFacts, HostStatus, type Report } from "../../../../libs/api/index.js";
import type { KubernetesNode } from "../kubernetes/node.js";
import type { Reconciler } from "../reconciler.js";
import type { HostSystem } from "../system/host-system.js";
import type { ApiAddressHolder } from "../workers/api-address.js";
import type { ApiBalancer } from "../workers/api-balancer.js";
import type { Balancer } from "../workers/balancer.js";
import type { HubClock } from "./hub-clock.js";
import type { StoredIdentity } from "./stored-identity.js";

export type ReportSources = Readonly<{
  system: HostSystem;
  kubernetes: KubernetesNode | undefined;
  reconciler: Reconciler;
  balancer: Balancer;
  apiAddress: ApiAddressHolder;
  apiBalancer: ApiBalancer;
  identity: StoredIdentity;
  clock: HubClock;
  warnings(): string[];
  /** Resolves once the hub has received all that was sent before. */
  untilReceived(): Promise<unknown>;
}>;

const MAX_FACTS_AGE_MS = 50_000;

/** Adds what the other parts of the agent know to the reconciler's report, in place. */
async function completeReport(report: Report, facts: HostFacts, sources: ReportSources): Promise<void> {
  const { kubernetes, balancer, apiAddress, apiBalancer, identity, clock, warnings } = sources;
  const status = report.status ?? HostStatus.create();
  const { expiresAt, issuer } = identity.certificate;

  status.facts = { ...facts, certificateExpiresAt: expiresAt, certificateIssuer: issuer };
  status.warnings.push(...warnings());
  if (clock.fault !== undefined) status.warnings.push(clock.fault);
  status.balancers = balancer.reports;
  status.apiAddress = apiAddress.report;
  status.apiBalancer = apiBalancer.report;
  status.kubernetes = await kubernetes?.status();
}

/** Sends the host's status, and sends it again whenever it changes, for as long as one connection lasts. */
export async function keepReporting(
  sources: ReportSources,
  send: (report: Report) => void,
  signal: AbortSignal,
): Promise<void> {
  const { system, kubernetes, reconciler, apiAddress, untilReceived } = sources;
  let facts = await system.facts();
  let factsAtMs = performance.now();
  let { ownAddresses } = apiAddress;
  let hasHostnameChanged = false;
  let lastSent: Report | undefined;
  kubernetes?.onChange(() => reconciler.changed.wake(), signal);

  while (!signal.aborted) {
    // The wait begins first, so that a change that comes while this report is put together is not missed.
    const changed = reconciler.changed.wait(Number.POSITIVE_INFINITY, signal);

    const areFactsOld = performance.now() - factsAtMs > MAX_FACTS_AGE_MS;
    if (areFactsOld || hasHostnameChanged || ownAddresses !== apiAddress.ownAddresses) {
      ownAddresses = apiAddress.ownAddresses;
      facts = await system.facts();
      factsAtMs = performance.now();
    }

    const report = reconciler.takeReport();
    if (report) {
      await completeReport(report, facts, sources);
      if (!deepEqual(report, lastSent)) send(report);
      lastSent = { ...report, done: [], spans: [] };
    }

    const done = report?.done ?? [];
    if (done.some(({ change }) => change?.action === "reboot")) {
      await untilReceived();
      reconciler.rebootAnnounced.wake();
    }
    // The facts hold the host name, so a new one is reported without waiting for another change.
    hasHostnameChanged = done.some(({ change }) => change?.area === "hostname");
    if (!hasHostnameChanged) await changed;
  }
}
