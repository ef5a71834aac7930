import { deepEqual } from "fast-equals";
import { type Host, type InstanceClaim, Life, type Machine, StatusReport } from "../../../libs/api/index.js";
import { instanceClaimKind, kinds, type Whole } from "../../../libs/api/kinds.js";
import { quote } from "../../../libs/base/text.js";
import { INSTANCE, isErrorValue } from "../../../libs/model/machine/known-values.js";
import { machineUidOf, statusReport, untried } from "../../../libs/model/machine/records.js";
import { failedPrecondition, invalidArgument } from "../../../libs/rpc/errors.js";
import { requestDeletion } from "../../../libs/store/writes.js";
import { type Edit, editStatus } from "./edit.js";

export type Told = Pick<StatusReport, "value"> & Partial<StatusReport>;

const MAX_DATA_BYTES = 16 * 1024;
const MAX_MESSAGE_LENGTH = 2_000;

/** One that says nothing new keeps its time, and so makes no write. */
function stamped(before: StatusReport | undefined, { value, message = "", data = {} }: Told): StatusReport {
  const next = StatusReport.fromPartial(statusReport(value, message.slice(0, MAX_MESSAGE_LENGTH), data));
  if (value === "" || value.length > 63)
    throw invalidArgument("status.value", "is required, and has up to 63 characters");
  if (JSON.stringify(data).length > MAX_DATA_BYTES) throw invalidArgument("status.data", "is limited to 16 KiB");
  return before && deepEqual({ ...before, since: next.since }, next) ? before : next;
}

export function setAgentStatus(machine: Whole<Machine>, told: Told): Edit {
  const { value, message } = told;
  if (!["pending", "started", "stopped", "error"].includes(value))
    throw invalidArgument("status.value", `${quote(value)} is none of pending, started, stopped and error`);
  if (value === "error" && !message) throw invalidArgument("status.message", "is required with error");
  if (value === "pending" && machine.status.instanceId !== "")
    throw invalidArgument("status.value", "pending is only for a machine that has no instance");
  return editStatus(machine, { agent: stamped(machine.status.agent, told) });
}

export function setInstanceStatus(machine: Whole<Machine>, told: Told): Edit {
  const instance = stamped(machine.status.instance, told);
  if (!isErrorValue(told.value)) return editStatus(machine, { instance });
  const event =
    instance.data.transient === true
      ? undefined
      : { reason: "ProvisioningError", message: instance.message, warning: true };
  return editStatus(machine, { instance, agent: stamped(machine.status.agent, { ...told, value: "error" }) }, event);
}

export function setModificationStatus(machine: Whole<Machine>, told: Told): Edit {
  return editStatus(machine, { modification: stamped(machine.status.modification, told) });
}

export function hasFailed({ status: { instance, agent, instanceId } }: Whole<Machine>): boolean {
  return (
    isErrorValue(instance?.value) ||
    (agent?.value === "error" && instanceId === "" && instance?.value === INSTANCE.pending)
  );
}

/** A machine that has served is never started over: that would wipe it. */
export function wantsRetry({ status: { instance, firstReadyAt } }: Whole<Machine>): boolean {
  return isErrorValue(instance?.value) && instance?.data.transient === true && !firstReadyAt;
}

export function requestRetry(machine: Whole<Machine>): Edit {
  const {
    metadata: { name },
    status,
  } = machine;
  if (status.life !== Life.ALIVE) throw failedPrecondition("NOT_ALIVE", `the machine ${name} is being removed`);
  if (status.firstReadyAt)
    throw failedPrecondition(
      "HAS_SERVED",
      `the machine ${name} has been in service, and a retry would wipe it; remove it instead`,
    );
  if (status.releasing) return editStatus(machine, {});
  if (!hasFailed(machine) && !status.attempts)
    throw failedPrecondition(
      "NOT_FAILED",
      `the machine ${name} has not failed; \`oakum why machine ${name}\` says what it waits for`,
    );
  const message = status.instance?.message || (status.agent?.message ?? "");
  const instance = stamped(status.instance, {
    value: INSTANCE.failed,
    message,
    data: { ...status.instance?.data, transient: true },
  });
  return editStatus(machine, { instance }, { reason: "RetryRequested", message });
}

/** Once its instance has been released. The new nonce ends the old join token. */
export function startOver(
  machine: Whole<Machine>,
  host: Whole<Host> | undefined,
  claim: Whole<InstanceClaim> | undefined,
): Edit {
  const { conditions, life, simulated, interfaces } = machine.status;
  // A container keeps its addresses.
  const { status } = kinds.machine.complete({
    status: { conditions, life, simulated, interfaces: machine.spec.container ? interfaces : [], ...untried() },
  });
  const isOwn = host?.metadata.owner && machineUidOf(host) === machine.metadata.uid;
  const leftovers = [
    ...(isOwn ? [requestDeletion(kinds.host, host)] : []),
    ...(claim ? [requestDeletion(instanceClaimKind, claim)] : []),
  ];
  return editStatus(machine, status, { reason: "Retrying", message: "it is started afresh" }, leftovers);
}
