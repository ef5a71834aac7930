import type { Machine, MachineStatus } from "../../../libs/api/index.js";
import { keyOf, kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { failedPrecondition } from "../../../libs/rpc/errors.js";
import { type NewEvent, updateStatus, type Write } from "../../../libs/store/writes.js";

/**
 * One transaction about one machine, whose own write comes first. The functions that return one do no I/O, so the API's
 * handlers and the machine controller can commit the same edits.
 */
export type MachineEdit = Readonly<{
  writes: readonly [Write<Whole<Machine>>, ...Write[]];
  events: readonly NewEvent[];
}>;

export type MachineEvent = Omit<NewEvent, "subject">;

/** Returns an edit that consists of these writes. The event is recorded only if the machine itself changes. */
export function editOf(write: Write<Whole<Machine>>, event?: MachineEvent, others: readonly Write[] = []): MachineEdit {
  const writes = [write, ...others] as const;
  if (event === undefined || write.op === "keep") return { writes, events: [] };
  return { writes, events: [{ subject: referenceTo(kinds.machine, write.resource), ...event }] };
}

export function editStatus(
  machine: Whole<Machine>,
  change: Partial<MachineStatus>,
  event?: MachineEvent,
  others: readonly Write[] = [],
): MachineEdit {
  return editOf(updateStatus(kinds.machine, machine, change), event, others);
}

export function noChange(machine: Whole<Machine>): MachineEdit {
  return editStatus(machine, {});
}

/** Returns an edit that writes other resources, and fails if the machine has changed since it was read. */
export function alongside(machine: Whole<Machine>, writes: readonly Write[]): MachineEdit {
  return editStatus(machine, {}, undefined, writes);
}

/** Adds a second step to the same transaction. The step is given the machine as the first edit leaves it. */
export function andThen(first: MachineEdit, step: (machine: Whole<Machine>) => MachineEdit): MachineEdit {
  const [firstWrite, ...firstOthers] = first.writes;
  const second = step(firstWrite.resource);
  const [secondWrite, ...secondOthers] = second.writes;
  const machineWrite = secondWrite.op === "keep" ? firstWrite : secondWrite;
  return { writes: [machineWrite, ...firstOthers, ...secondOthers], events: [...first.events, ...second.events] };
}

export function requireInstance({ metadata, status }: Whole<Machine>): void {
  if (status.instanceId === "") {
    throw failedPrecondition("NOT_PROVISIONED", `the machine ${metadata.name} has no instance yet`);
  }
}

/** Returns the cache key of the Provider that a resource names. */
export function providerKeyOf({
  metadata,
  spec,
}: Readonly<{ metadata: { project: string }; spec: { provider: string } }>): string {
  return keyOf({ project: metadata.project, name: spec.provider });
}
