// A machine has three status reports: of its agent, of its instance, and of changes to that instance.
import { deepEqual } from "fast-equals";
import { type Host, type InstanceClaim, Life, type Machine, StatusReport } from "../../../libs/api/index.js";
import { instanceClaimKind, kinds, type Whole } from "../../../libs/api/kinds.js";
import { quote } from "../../../libs/base/text.js";
import { INSTANCE, isErrorValue } from "../../../libs/model/machine/known-values.js";
import { machineUidOf, statusReport, untried } from "../../../libs/model/machine/records.js";
import { failedPrecondition, invalidArgument } from "../../../libs/rpc/errors.js";
import type { Write } from "../../../libs/store/writes.js";
import { requestDeletion } from "../../../libs/store/writes.js";
import { editStatus, type MachineEdit, noChange } from "./edit.js";

/** A status report as a caller gives it. Its time is set here. */
export type StatusUpdate = Pick<StatusReport, "value"> & Partial<StatusReport>;

const AGENT_VALUES = ["pending", "started", "stopped", "error"];
const MAX_VALUE_LENGTH = 63;
const MAX_DATA_BYTES = 16 * 1024;
const MAX_MESSAGE_LENGTH = 2_000;

/**
 * Checks an update and returns the report to store. One that says nothing new keeps its time, and so causes no write.
 */
function nextReport(before: StatusReport | undefined, { value, message = "", data = {} }: StatusUpdate): StatusReport {
  if (value === "" || value.length > MAX_VALUE_LENGTH) {
    throw invalidArgument("status.value", `is required, and has up to ${MAX_VALUE_LENGTH} characters`);
  }
  if (JSON.stringify(data).length > MAX_DATA_BYTES) throw invalidArgument("status.data", "is limited to 16 KiB");

  const next = StatusReport.fromPartial(statusReport(value, message.slice(0, MAX_MESSAGE_LENGTH), data));
  return before && deepEqual({ ...before, since: next.since }, next) ? before : next;
}

export function setAgentStatus(machine: Whole<Machine>, report: StatusUpdate): MachineEdit {
  const { value, message } = report;
  if (!AGENT_VALUES.includes(value)) {
    throw invalidArgument("status.value", `${quote(value)} is none of pending, started, stopped and error`);
  }
  if (value === "error" && !message) throw invalidArgument("status.message", "is required with error");
  if (value === "pending" && machine.status.instanceId !== "") {
    throw invalidArgument("status.value", "pending is only for a machine that has no instance");
  }
  return editStatus(machine, { agent: nextReport(machine.status.agent, report) });
}

/** An error also becomes the agent's status, and gets an event unless it is marked as transient. */
export function setInstanceStatus(machine: Whole<Machine>, report: StatusUpdate): MachineEdit {
  const instance = nextReport(machine.status.instance, report);
  if (!isErrorValue(report.value)) return editStatus(machine, { instance });

  const agent = nextReport(machine.status.agent, { ...report, value: "error" });
  if (instance.data.transient === true) return editStatus(machine, { instance, agent });
  return editStatus(
    machine,
    { instance, agent },
    { reason: "ProvisioningError", message: instance.message, warning: true },
  );
}

export function setModificationStatus(machine: Whole<Machine>, report: StatusUpdate): MachineEdit {
  return editStatus(machine, { modification: nextReport(machine.status.modification, report) });
}

/** Whether the machine's instance is in error, or an error was reported for its agent before any start was tried. */
export function hasFailed({ status: { instance, agent, instanceId } }: Whole<Machine>): boolean {
  if (isErrorValue(instance?.value)) return true;
  return agent?.value === "error" && instanceId === "" && instance?.value === INSTANCE.pending;
}

/**
 * A retry is requested by marking the instance's error as transient. A machine that has been in service is never
 * started over, because that would wipe it.
 */
export function isRetryRequested({ status: { instance, firstReadyAt } }: Whole<Machine>): boolean {
  return isErrorValue(instance?.value) && instance?.data.transient === true && !firstReadyAt;
}

export function requestRetry(machine: Whole<Machine>): MachineEdit {
  const { name } = machine.metadata;
  const { status } = machine;
  if (status.life !== Life.ALIVE) throw failedPrecondition("NOT_ALIVE", `the machine ${name} is being removed`);
  if (status.firstReadyAt) {
    const message = `the machine ${name} has been in service, and a retry would wipe it; remove it instead`;
    throw failedPrecondition("HAS_SERVED", message);
  }
  if (status.releasing) return noChange(machine);
  if (!hasFailed(machine) && !status.attempts) {
    const message = `the machine ${name} has not failed; \`oakum why machine ${name}\` says what it waits for`;
    throw failedPrecondition("NOT_FAILED", message);
  }

  const message = status.instance?.message || (status.agent?.message ?? "");
  const data = { ...status.instance?.data, transient: true };
  const instance = nextReport(status.instance, { value: INSTANCE.failed, message, data });
  return editStatus(machine, { instance }, { reason: "RetryRequested", message });
}

/**
 * Resets a machine whose failed instance has been released, and deletes that instance's Host and claim. The machine
 * gets a new nonce, which invalidates its old join token.
 */
export function startOver(
  machine: Whole<Machine>,
  host: Whole<Host> | undefined,
  claim: Whole<InstanceClaim> | undefined,
): MachineEdit {
  const { conditions, life, simulated } = machine.status;
  // A container keeps the addresses that it has been allocated.
  const interfaces = machine.spec.container ? machine.status.interfaces : [];
  const { status } = kinds.machine.complete({ status: { conditions, life, simulated, interfaces, ...untried() } });

  const deletions: Write[] = [];
  const wasMadeForMachine = host?.metadata.owner && machineUidOf(host) === machine.metadata.uid;
  if (wasMadeForMachine) deletions.push(requestDeletion(kinds.host, host));
  if (claim) deletions.push(requestDeletion(instanceClaimKind, claim));
  return editStatus(machine, status, { reason: "Retrying", message: "it is started afresh" }, deletions);
}
