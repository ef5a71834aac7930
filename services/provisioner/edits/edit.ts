import type { Machine, MachineStatus } from "../../../libs/api/index.js";
import { keyOf, kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { failedPrecondition } from "../../../libs/rpc/errors.js";
import { type NewEvent, updateStatus, type Write } from "../../../libs/store/writes.js";

/** One transaction about one machine. The RPCs and the worker commit the same ones. */
export type Edit = Readonly<{ writes: readonly [Write<Whole<Machine>>, ...Write[]]; events: readonly NewEvent[] }>;
export type MachineEvent = Omit<NewEvent, "subject">;

/** The event is recorded only if the machine changes. */
export function editOf(write: Write<Whole<Machine>>, event?: MachineEvent, others: readonly Write[] = []): Edit {
  const events =
    event && write.op !== "keep" ? [{ subject: referenceTo(kinds.machine, write.resource), ...event }] : [];
  return { writes: [write, ...others], events };
}

export function editStatus(
  machine: Whole<Machine>,
  change: Partial<MachineStatus>,
  event?: MachineEvent,
  others: readonly Write[] = [],
): Edit {
  return editOf(updateStatus(kinds.machine, machine, change), event, others);
}

/** Adds a second step to the same transaction. */
export function andThen({ writes: [first, ...others], events }: Edit, step: (machine: Whole<Machine>) => Edit): Edit {
  const {
    writes: [second, ...more],
    events: later,
  } = step(first.resource);
  return { writes: [second.op === "keep" ? first : second, ...others, ...more], events: [...events, ...later] };
}

export function requireInstance({ metadata, status: { instanceId } }: Whole<Machine>): void {
  if (instanceId === "")
    throw failedPrecondition("NOT_PROVISIONED", `the machine ${metadata.name} has no instance yet`);
}

export const providerKeyOf = ({ metadata, spec }: Whole<Machine>): string =>
  keyOf({ ...metadata, name: spec.provider });
