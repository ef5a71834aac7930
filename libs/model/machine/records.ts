// Makes new Machine resources, and derives the ids that several services must agree on.
import { randomUUID } from "node:crypto";
import { type Host, Life, type Machine, type Metadata, type StatusReport } from "../../api/index.js";
import { INSTANCE_FINALIZER, kinds, MEMBER_FINALIZER, type Whole } from "../../api/kinds.js";
import { sha256 } from "../../base/digest.js";
import { create, type Write } from "../../store/writes.js";
import { INSTANCE } from "./known-values.js";

export function statusReport(value: string, message = "", data: StatusReport["data"] = {}): StatusReport {
  return { value, message, data, since: new Date() };
}

/** Returns the statuses of a machine whose instance has not been asked for yet. */
export function untried(): Pick<Whole<Machine>["status"], "agent" | "instance" | "modification" | "nonce"> {
  const pending = statusReport(INSTANCE.pending);
  return { agent: pending, instance: pending, modification: statusReport("idle"), nonce: randomUUID() };
}

/** Returns the write that creates a Machine. One that has an owner is a member of a cluster. */
export function newMachine(
  { name, project, labels, annotations, owner, source }: Metadata,
  spec: object | undefined,
  simulated = false,
): Write<Whole<Machine>> {
  const finalizers = owner ? [INSTANCE_FINALIZER, MEMBER_FINALIZER] : [INSTANCE_FINALIZER];
  return create(kinds.machine, {
    metadata: { name, project, labels, annotations, owner, source, finalizers },
    spec,
    status: { life: Life.ALIVE, simulated, ...untried() },
  });
}

/** Returns the name of the only join token that can enrol a machine's host. */
export function tokenIdOf({ metadata, status }: Whole<Machine>): string {
  return sha256(`${metadata.uid} ${status.nonce}`).slice(0, 32);
}

/** Returns the uid of the machine that a host was made for, or is lent to. */
export function machineUidOf({ metadata, spec }: Whole<Host>): string | undefined {
  return metadata.owner?.uid ?? (spec.machineUid || undefined);
}
