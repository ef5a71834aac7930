// A machine's life goes from alive to dying, then to dead, and then its record is removed. It never goes back.
import { Life, type Machine, Removal, type Subnet } from "../../../libs/api/index.js";
import { kinds, MEMBER_FINALIZER, type Whole } from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../../libs/api/labels.js";
import { listSome } from "../../../libs/base/text.js";
import type { ApiError } from "../../../libs/rpc/errors.js";
import { failedPrecondition } from "../../../libs/rpc/errors.js";
import { requestDeletion, requireUnused, update } from "../../../libs/store/writes.js";
import { releaseWrites } from "../containers/addresses.js";
import { editOf, editStatus, type MachineEdit, noChange } from "../edits/edit.js";

function hasContainersError({ metadata }: Whole<Machine>, containers: readonly string[], remedy: string): ApiError {
  const message = `the machine ${metadata.name} hosts the containers ${listSome(containers)}; ${remedy}`;
  return failedPrecondition("HAS_CONTAINERS", message);
}

/**
 * Returns an error that names what must end before the machine's instance may go: its containers, or its membership.
 */
export function findDependant(machine: Whole<Machine>, containers: readonly string[]): ApiError | undefined {
  if (containers.length > 0) return hasContainersError(machine, containers, "remove those first");
  const { name, finalizers, labels } = machine.metadata;
  if (!finalizers.includes(MEMBER_FINALIZER)) return undefined;
  const message = `the machine ${name} is still a member of Cluster ${labels[CLUSTER_LABEL]}; remove it, and the cluster lets it go`;
  return failedPrecondition("STILL_MEMBER", message);
}

function earlierOf(a: Date | undefined, b: Date | undefined): Date | undefined {
  if (a === undefined || b === undefined) return a ?? b;
  return b < a ? b : a;
}

/**
 * Makes a machine dying. A later request can add to an earlier one: it can force the removal sooner, and it can ask to
 * keep the instance until that is being released.
 */
export function requestRemoval(
  machine: Whole<Machine>,
  containers: readonly string[],
  request: Omit<Removal, "marked">,
): MachineEdit {
  const { life, releasing, instanceId, removal: before = Removal.create() } = machine.status;
  if (!request.forceAt && containers.length > 0) {
    throw hasContainersError(machine, containers, "remove those first, or force it");
  }
  if (request.keepInstance && !before.keepInstance && releasing) {
    throw failedPrecondition("TOO_LATE", `the instance of ${machine.metadata.name} is being destroyed already`);
  }

  const removal = {
    ...before,
    keepInstance: before.keepInstance || (request.keepInstance && instanceId !== ""),
    forceAt: earlierOf(before.forceAt, request.forceAt),
  };
  const status = { ...machine.status, removal, life: life === Life.DEAD ? life : Life.DYING };
  const outcome = removal.keepInstance ? "its instance is kept" : "no longer wanted";
  const event = { reason: "DeletionRequested", message: removal.forceAt ? `${outcome}, by force` : outcome };
  // The guard fails the transaction if a container has been added since the list was read.
  const guards = request.forceAt ? [] : [requireUnused(kinds.machine, machine)];
  return editOf(requestDeletion(kinds.machine, machine, { status }), event, guards);
}

/** Makes a machine dead. It throws if something still depends on the machine. */
export function ensureDead(machine: Whole<Machine>, containers: readonly string[]): MachineEdit {
  const { metadata, spec, status } = machine;
  if (status.life === Life.DEAD) return noChange(machine);
  const dependant = findDependant(machine, containers);
  if (dependant) throw dependant;

  const attached = Object.keys(status.volumes).filter(
    (name) => spec.volumes[name]?.existing && status.volumes[name]?.state !== "detached",
  );
  if (attached.length > 0) {
    const message = `the machine ${metadata.name} has the existing volumes ${listSome(attached)} attached; remove it, which detaches them`;
    throw failedPrecondition("HAS_VOLUMES", message);
  }
  const write = requestDeletion(kinds.machine, machine, { status: { ...status, life: Life.DEAD } });
  return editOf(write, undefined, [requireUnused(kinds.machine, machine)]);
}

function requireDead({ metadata, status }: Whole<Machine>): void {
  if (status.life !== Life.DEAD) {
    throw failedPrecondition("NOT_DEAD", `the machine ${metadata.name} is not dead; call EnsureDead first`);
  }
}

export function markForRemoval(machine: Whole<Machine>): MachineEdit {
  requireDead(machine);
  return editStatus(machine, { removal: Removal.fromPartial({ ...machine.status.removal, marked: true }) });
}

/** Removes a dead machine's record. The machine owns its Host, its join tokens and its claim, so they go with it. */
export function removeRecord(machine: Whole<Machine>, subnets: readonly Whole<Subnet>[], message: string): MachineEdit {
  requireDead(machine);
  const write = update(kinds.machine, machine, { metadata: { ...machine.metadata, finalizers: [] } });
  return editOf(write, { reason: "Deleted", message }, releaseWrites(machine, subnets));
}
