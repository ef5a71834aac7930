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
import { type Edit, editStatus } from "../edits/edit.js";
import { hasFailed } from "../edits/statuses.js";

function startVerdict(machine: Whole<Machine>): Verdict {
  const { failure, instance, agent } = machine.status;
  if (hasFailed(machine))
    return conditionFalse(
      knownReason(failure?.reason ?? "ProvisioningError"),
      instance?.message || (agent?.message ?? ""),
    );
  const pending = machine.spec.container
    ? `waiting for the agent on ${machine.spec.container.host} to start it`
    : "starting its instance";
  return conditionFalse(knownReason(failure?.reason ?? "Starting"), instance?.message || pending);
}

/** `host` is the machine's own, if it has one. */
function verdictOf(machine: Whole<Machine>, host: Whole<Host> | undefined): Verdict {
  if (machine.status.instanceId === "" || (host === undefined && hasFailed(machine))) return startVerdict(machine);
  if (host === undefined) return conditionFalse("WaitingForAgent", "waiting for its agent to enrol");
  const own = conditionOf(host, READY) ?? conditionFalse("WaitingForAgent", "waiting for its agent to connect");
  return machineReadiness(own, machine, machine.spec.versions !== undefined);
}

/** Brings the conditions in line with the rest of the status, or with what the worker waits for. */
export function reportReadiness(machine: Whole<Machine>, host: Whole<Host> | undefined, waiting?: Verdict): Edit {
  const verdict = waiting ?? verdictOf(machine, host);
  const now = new Date();
  const { status } = machine;
  const verdicts = {
    Provisioned: status.instanceId === "" ? verdict : conditionTrue("InstanceStarted"),
    [READY]: verdict,
  };
  const conditions = withConditions(status.conditions, verdicts, now);
  const firstReadyAt = status.firstReadyAt ?? (isReady({ ...machine, status: { conditions } }) ? now : undefined);
  return editStatus(machine, { conditions, firstReadyAt });
}
