import { CONNECTED, conditionOf, DRIFTED, healthOf, isReady, reasonOf } from "../../../libs/api/conditions.js";
import { ConditionStatus, type Host } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { firstExpiry, observe, tally } from "../../../libs/telemetry/metrics.js";
import type { Sessions } from "./streams/sessions.js";

const STATES = ["ready", "silent", "held", "drifted", "failing", "converging"] as const;

function stateOf(host: Whole<Host>): (typeof STATES)[number] {
  if (conditionOf(host, CONNECTED)?.status === ConditionStatus.FALSE) return "silent";
  if (host.status.hold) return "held";
  if (isReady(host)) return "ready";
  if (reasonOf(host) === DRIFTED) return "drifted";
  return healthOf(host) === "failing" ? "failing" : "converging";
}

/** Publishes the hub's gauges for as long as this process leads. */
export function observeHosts({ cache, signal }: Term, sessions: Sessions): void {
  observe("agents_connected", signal, () => [[sessions.size]]);
  observe("hosts", signal, () => tally(cache.all(kinds.host), STATES, stateOf));
  observe("certificate_expiry_timestamp_seconds", signal, () => {
    const statuses = cache.all(kinds.host).map(({ status }) => status);
    const agentExpiries = statuses.map(({ facts }) => facts?.certificateExpiresAt);
    const nodeCertificates = statuses.flatMap(({ kubernetes }) => kubernetes?.certificates ?? []);
    const nodeExpiries = nodeCertificates.map(({ expiresAt }) => expiresAt);
    return [...firstExpiry("agent", agentExpiries), ...firstExpiry("node", nodeExpiries)];
  });
}
