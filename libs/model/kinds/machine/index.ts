import type { Machine } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import { kinds } from "../../../api/kinds.js";
import type { KindDefinition } from "../definition.js";
import { clusterCell } from "../definition.js";
import { admitMachine, checkMachine } from "./admit.js";

export const machine: KindDefinition<Whole<Machine>> = {
  admit: admitMachine,
  async countNewMachines({ metadata }, _root, world): Promise<number> {
    const stored = await world.stored(kinds.machine, metadata.project, metadata.name);
    return stored ? 0 : 1;
  },
  checkAgainstOthers: checkMachine,
  adminOnly: false,
  columns(resource) {
    const { spec, status } = resource;
    return {
      CLUSTER: clusterCell(resource),
      PROVIDER: spec.container ? `${spec.container.type} on ${spec.container.host}` : spec.provider,
      ZONE: status.zone,
      VERSION: status.version,
      ADDRESS: status.addresses.join(","),
    };
  },
};
