import { Life, type Machine, Removal, type Subnet } from "../../../libs/api/index.js";
import { kinds, MEMBER_FINALIZER, type Whole } from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../../libs/api/labels.js";
import { listSome } from "../../../libs/base/text.js";
import type { ApiError } from "../../../libs/rpc/errors.js";
import { failedPrecondition } from "../../../libs/rpc/errors.js";
import { requestDeletion, requireUnused, update } from "../../../libs/store/writes.js";
import { releaseWrites } from "../containers/addresses.js";
import { type Edit, editOf, editStatus } from "../edits/edit.js";

function hasContainers(
  { metadata }: Whole<Machine>,
  containers: readonly string[],
  remedy: string,
): ApiError | undefined {
  const message = `the machine ${metadata.name} hosts the containers ${listSome(containers)}; ${remedy}`;
  return containers.length > 0 ? failedPrecondition("HAS_CONTAINERS", message) : undefined;
}

/** What must end before its instance may go. */
export function dependantOf(machine: Whole<Machine>, containers: readonly string[]): ApiError | undefined {
  const { name, finalizers, labels } = machine.metadata;
  const message = `the machine ${name} is still a member of Cluster ${labels[CLUSTER_LABEL]}; remove it, and the cluster lets it go`;
  return (
    hasContainers(machine, containers, "remove those first") ??
    (finalizers.includes(MEMBER_FINALIZER) ? failedPrecondition("STILL_MEMBER", message) : undefined)
  );
}

/** A later request can add to an earlier one, until the instance is being released. */
export function requestRemoval(
  machine: Whole<Machine>,
  containers: readonly string[],
  request: Omit<Removal, "marked">,
): Edit {
  const { life, releasing, instanceId, removal = Removal.create() } = machine.status;
  const obstacle = !request.forceAt && hasContainers(machine, containers, "remove those first, or force it");
  if (obstacle) throw obstacle;
  if (request.keepInstance && !removal.keepInstance && releasing)
    throw failedPrecondition("TOO_LATE", `the instance of ${machine.metadata.name} is being destroyed already`);
  const next = {
    ...removal,
    keepInstance: removal.keepInstance || (request.keepInstance && instanceId !== ""),
    forceAt:
      removal.forceAt && !(request.forceAt && request.forceAt < removal.forceAt) ? removal.forceAt : request.forceAt,
  };
  const status = { ...machine.status, removal: next, life: life === Life.DEAD ? life : Life.DYING };
  const message = [next.keepInstance ? "its instance is kept" : "no longer wanted", next.forceAt && "by force"]
    .filter(Boolean)
    .join(", ");
  const unused = request.forceAt ? [] : [requireUnused(kinds.machine, machine)];
  return editOf(requestDeletion(kinds.machine, machine, { status }), { reason: "DeletionRequested", message }, unused);
}

export function ensureDead(machine: Whole<Machine>, containers: readonly string[]): Edit {
  const { metadata, spec, status } = machine;
  if (status.life === Life.DEAD) return editStatus(machine, {});
  const dependant = dependantOf(machine, containers);
  if (dependant) throw dependant;
  const attached = Object.keys(status.volumes).filter(
    (name) => spec.volumes[name]?.existing && status.volumes[name]?.state !== "detached",
  );
  if (attached.length > 0)
    throw failedPrecondition(
      "HAS_VOLUMES",
      `the machine ${metadata.name} has the existing volumes ${listSome(attached)} attached; remove it, which detaches them`,
    );
  const write = requestDeletion(kinds.machine, machine, { status: { ...status, life: Life.DEAD } });
  return editOf(write, undefined, [requireUnused(kinds.machine, machine)]);
}

function requireDead({ metadata, status }: Whole<Machine>): void {
  if (status.life !== Life.DEAD)
    throw failedPrecondition("NOT_DEAD", `the machine ${metadata.name} is not dead; call EnsureDead first`);
}

export function markForRemoval(machine: Whole<Machine>): Edit {
  requireDead(machine);
  return editStatus(machine, { removal: Removal.fromPartial({ ...machine.status.removal, marked: true }) });
}

/** Its host, join tokens and claim on its instance's id are its own, and go with it. */
export function removeRecord(machine: Whole<Machine>, subnets: readonly Whole<Subnet>[], message: string): Edit {
  requireDead(machine);
  const write = update(kinds.machine, machine, { metadata: { ...machine.metadata, finalizers: [] } });
  return editOf(write, { reason: "Deleted", message }, releaseWrites(machine, subnets));
}
