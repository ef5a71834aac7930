// What is stored about a machine after an attempt to start its instance.
import { type InstanceInfo, type Machine, StartAttempts } from "../../../libs/api/index.js";
import { kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { ProviderError } from "../../../libs/backends/backend.js";
import { INSTANCE } from "../../../libs/model/machine/known-values.js";
import { ApiError } from "../../../libs/rpc/errors.js";
import { andThen, editStatus, type MachineEdit, noChange } from "../edits/edit.js";
import { setInstanceStatus } from "../edits/statuses.js";
import { planRetry } from "./plan-retry.js";
import { generationsOf, type StartFacts } from "./plan-start.js";
import { failureOf } from "./provider-calls.js";

/** `zone` and `generations` are those with which the attempt began. */
export type FailedStart = Readonly<{ error: unknown; zone: string; generations: number }>;

export function failedStart(facts: StartFacts, error: unknown): FailedStart {
  return { error, zone: facts.machine.status.zone, generations: generationsOf(facts) };
}

export function forgetAttempts(machine: Whole<Machine>): MachineEdit {
  const agent = machine.status.agent && { ...machine.status.agent, value: "pending", message: "" };
  const reset = editStatus(machine, { attempts: undefined, failure: undefined, agent });
  return andThen(reset, (next) => setInstanceStatus(next, { value: INSTANCE.provisioning }));
}

/** Whether another zone may do better. An error that oakum's own API has raised would be the same in every zone. */
function isZonal(error: unknown): boolean {
  // Several of the machine's resources have failed at once.
  if (error instanceof AggregateError) return error.errors.every(isZonal);
  return error instanceof ProviderError ? error.zonal : !(error instanceof ApiError);
}

/**
 * Records a failed start, and when and where the next is tried. `volumeZone` is the zone of the machine's volumes, if
 * it has any. The machine cannot move away from them.
 */
export function recordFailedStart(
  { machine, provider, eligibleZones }: StartFacts,
  { error, zone, generations }: FailedStart,
  { volumeZone, nowMs }: Readonly<{ volumeZone: string | undefined; nowMs: number }>,
): MachineEdit {
  const cause = failureOf(error, "CreateError");
  const soFar = StartAttempts.fromPartial({ ...machine.status.attempts, generations });
  const attempt = { failure: cause, zone, zonal: isZonal(error), eligibleZones, attempts: soFar };
  const { attempts, zone: nextZone } = planRetry(attempt, provider.spec, nowMs);
  const { nextAt } = attempts;

  const what = zone === "" ? "cannot start its instance" : `cannot start its instance in zone ${zone}`;
  const report = nextAt
    ? { value: INSTANCE.provisioning, message: `${what}: ${cause.message}; next try at ${nextAt.toISOString()}` }
    : { value: INSTANCE.failed, message: `${what}, and has stopped trying: ${cause.message}` };
  // The last failure gets its event from `setInstanceStatus`, and a failure that repeats gets none.
  const isNewFailure = nextAt !== undefined && cause.message !== machine.status.failure?.message;
  const event = isNewFailure ? { reason: cause.reason, message: report.message, warning: true } : undefined;

  const failure = { ...cause, terminal: nextAt === undefined };
  const edit = editStatus(machine, { attempts, failure, zone: volumeZone ?? nextZone }, event);
  return andThen(edit, (next) => setInstanceStatus(next, report));
}

/**
 * Handles a start that has succeeded after someone recorded an instance through the API. If the started instance is a
 * different one, this warns of it. That instance is destroyed with the machine.
 */
export function recordSecondInstance(machine: Whole<Machine>, started: InstanceInfo): MachineEdit {
  const id = started.instance?.id;
  const edit = noChange(machine);
  if (id === undefined || id === machine.status.instanceId) return edit;
  const message = `the instance ${id} was started too, and cannot enrol; it goes with the machine`;
  const subject = referenceTo(kinds.machine, machine);
  return { ...edit, events: [{ subject, reason: "SecondInstance", message, warning: true }] };
}
