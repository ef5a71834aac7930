import { deepEqual } from "fast-equals";
import { Life, type Machine } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { quote } from "../../../libs/base/text.js";
import { CONTAINER_TYPES, INSTANCE } from "../../../libs/model/machine/known-values.js";
import { failedPrecondition, invalidArgument } from "../../../libs/rpc/errors.js";
import { editStatus, type MachineEdit } from "../edits/edit.js";
import { setInstanceStatus } from "../edits/statuses.js";

export function checkContainerType(field: string, type: string): void {
  if (!CONTAINER_TYPES.some((known) => known === type))
    throw invalidArgument(field, `${quote(type)} is not one of ${CONTAINER_TYPES.join(", ")}`);
}

/** Records which types of container a host can run, and fails its pending containers of any other type. */
export function recordSupport(
  host: Whole<Machine>,
  supportedTypes: readonly string[],
  containers: readonly Whole<Machine>[],
): MachineEdit {
  for (const type of supportedTypes) checkContainerType("names", type);
  const { name } = host.metadata;
  const containerSupport = { types: [...new Set(supportedTypes)].sort() };
  if (host.status.life === Life.DEAD && !deepEqual(containerSupport, host.status.containerSupport))
    throw failedPrecondition("NOT_ALIVE", `the machine ${name} is dead`);

  const failures = containers.flatMap((container) => {
    const type = container.spec.container?.type ?? "";
    if (supportedTypes.includes(type) || container.status.instance?.value !== INSTANCE.pending) return [];
    const message = `the container type ${type} is unsupported on ${name}; install its runtime there`;
    return setInstanceStatus(container, { value: INSTANCE.failed, message, data: { type } });
  });
  const containerWrites = failures.flatMap(({ writes }) => writes);
  const hostEdit = editStatus(host, { containerSupport }, undefined, containerWrites);
  return { ...hostEdit, events: failures.flatMap(({ events }) => events) };
}
