import type { Instance, Provider } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kind.js";

/** Returns the instances that belong to no machine, and were not kept on purpose when theirs was removed. */
export function findUnknownInstances(
  { status }: Whole<Provider>,
  listed: readonly Instance[],
  hasMachine: (machineUid: string) => boolean,
): Instance[] {
  const kept = new Set(status.keptInstances.map(({ machineUid }) => machineUid));
  return listed.filter(({ machineUid }) => !hasMachine(machineUid) && !kept.has(machineUid));
}
