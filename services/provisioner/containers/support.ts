import { deepEqual } from "fast-equals";
import { Life, type Machine } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import { quote } from "../../../libs/base/text.js";
import { CONTAINER_TYPES, INSTANCE } from "../../../libs/model/machine/known-values.js";
import { failedPrecondition, invalidArgument } from "../../../libs/rpc/errors.js";
import { type Edit, editStatus } from "../edits/edit.js";
import { setInstanceStatus } from "../edits/statuses.js";

export function checkContainerType(field: string, type: string): void {
  if (!CONTAINER_TYPES.some((known) => known === type))
    throw invalidArgument(field, `${quote(type)} is not one of ${CONTAINER_TYPES.join(", ")}`);
}

export function recordSupport(
  host: Whole<Machine>,
  given: readonly string[],
  containers: readonly Whole<Machine>[],
): Edit {
  for (const type of given) checkContainerType("names", type);
  const { name } = host.metadata;
  const containerSupport = { types: [...new Set(given)].sort() };
  if (host.status.life === Life.DEAD && !deepEqual(containerSupport, host.status.containerSupport))
    throw failedPrecondition("NOT_ALIVE", `the machine ${name} is dead`);
  const failures = containers.flatMap((container) => {
    const type = container.spec.container?.type ?? "";
    if (given.includes(type) || container.status.instance?.value !== INSTANCE.pending) return [];
    const message = `the container type ${type} is unsupported on ${name}; install its runtime there`;
    return setInstanceStatus(container, { value: INSTANCE.failed, message, data: { type } });
  });
  const own = editStatus(
    host,
    { containerSupport },
    undefined,
    failures.flatMap(({ writes }) => writes),
  );
  return { ...own, events: failures.flatMap(({ events }) => events) };
}
