import {
  conditionFalse,
  conditionOf,
  conditionTrue,
  isReady,
  machineReadiness,
  READY,
  type Verdict,
  withConditions,
} from "../../../libs/api/conditions.js";
import type { Host, Machine } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { knownReason } from "../../../libs/api/reasons.js";
import { editStatus, type MachineEdit } from "../edits/edit.js";
import { hasFailed } from "../edits/statuses.js";

/** Says why a machine is not ready, if it has no instance yet or its start has failed. */
function startVerdict(machine: Whole<Machine>): Verdict {
  const { failure, instance, agent } = machine.status;
  if (hasFailed(machine)) {
    const message = instance?.message || (agent?.message ?? "");
    return conditionFalse(knownReason(failure?.reason ?? "ProvisioningError"), message);
  }
  const { container } = machine.spec;
  const pending = container ? `waiting for the agent on ${container.host} to start it` : "starting its instance";
  return conditionFalse(knownReason(failure?.reason ?? "Starting"), instance?.message || pending);
}

function readinessOf(machine: Whole<Machine>, host: Whole<Host> | undefined): Verdict {
  if (machine.status.instanceId === "" || (host === undefined && hasFailed(machine))) return startVerdict(machine);
  if (host === undefined) return conditionFalse("WaitingForAgent", "waiting for its agent to enrol");
  const hostReadiness =
    conditionOf(host, READY) ?? conditionFalse("WaitingForAgent", "waiting for its agent to connect");
  const isNode = machine.spec.versions !== undefined;
  return machineReadiness(hostReadiness, machine, isNode);
}

/**
 * Brings a machine's conditions in line with the rest of its status and with its own Host, if it has one. If the
 * controller is `waiting` for something, that is reported instead.
 */
export function reportReadiness(
  machine: Whole<Machine>,
  host: Whole<Host> | undefined,
  waiting?: Verdict,
): MachineEdit {
  const { status } = machine;
  const now = new Date();
  const ready = waiting ?? readinessOf(machine, host);
  const provisioned = status.instanceId === "" ? ready : conditionTrue("InstanceStarted");
  const conditions = withConditions(status.conditions, { Provisioned: provisioned, [READY]: ready }, now);
  const isReadyNow = isReady({ ...machine, status: { conditions } });
  return editStatus(machine, { conditions, firstReadyAt: status.firstReadyAt ?? (isReadyNow ? now : undefined) });
}
