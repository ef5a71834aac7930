import type { Host, Machine, MachineStatus, Provider } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kind.js";
import type { Reason } from "../../../libs/api/reasons.js";
import { durationMs, formatDuration } from "../../../libs/api/units.js";
import { isAddress } from "../../../libs/base/networks.js";
import { INSTANCE } from "../../../libs/model/machine/known-values.js";
import { statusReport } from "../../../libs/model/machine/records.js";
import type { MachineEdit } from "../edits/edit.js";
import { andThen, editStatus } from "../edits/edit.js";
import { hasFailed, setInstanceStatus } from "../edits/statuses.js";
import type { NextAction } from "./next-action.js";

const DEFAULT_AGENT_TIMEOUT_MS = 900_000;
const AGENT_LATE: Reason = "JoinClusterTimeoutError";

export function agentTimeoutOf(provider: Whole<Provider> | undefined): number {
  return durationMs(provider?.spec.agentTimeout) || DEFAULT_AGENT_TIMEOUT_MS;
}

/** Records that the agent has enrolled, even if it was late. Its addresses are used if the provider reported none. */
function recordEnrolment(machine: Whole<Machine>, host: Whole<Host>): MachineEdit {
  const { agent, failure, addresses } = machine.status;
  const wasLate = failure?.reason === AGENT_LATE;
  const change: Partial<MachineStatus> = { console: "" };
  if (wasLate || agent?.value === "pending") change.agent = statusReport("started");
  if (wasLate) {
    change.failure = undefined;
    change.instance = statusReport(INSTANCE.running);
  }
  if (addresses.length === 0) change.addresses = host.status.facts?.addresses.filter(isAddress) ?? [];
  return editStatus(machine, change);
}

/**
 * Decides what to do for a machine that has its instance: wait for its agent, report it as late, or record its Host.
 */
export function awaitAgent(
  machine: Whole<Machine>,
  provider: Whole<Provider> | undefined,
  host: Whole<Host> | undefined,
  nowMs: number,
): NextAction {
  if (host) return { edit: recordEnrolment(machine, host) };

  const { instance, instanceId } = machine.status;
  const timeoutMs = agentTimeoutOf(provider);
  const remainingMs = (instance?.since?.getTime() ?? 0) + timeoutMs - nowMs;
  if (remainingMs > 0) return { afterMs: remainingMs };
  if (hasFailed(machine)) return {};

  const message = `the agent on ${instanceId} has not enrolled within ${formatDuration(timeoutMs)}; check that it can reach the hub`;
  // The failure is not terminal. The agent may still come, and a health check has its own limit for that.
  const late = editStatus(machine, { failure: { reason: AGENT_LATE, message, terminal: false } });
  return { edit: andThen(late, (next) => setInstanceStatus(next, { value: INSTANCE.failed, message })) };
}
