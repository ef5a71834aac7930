import type { Subnet } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import type { KindDefinition } from "../definition.js";
import { admitSubnet, checkSubnet } from "./admit.js";

export const subnet: KindDefinition<Whole<Subnet>> = {
  admit: admitSubnet,
  checkAgainstOthers: checkSubnet,
  adminOnly: false,
  columns: ({ spec, status }) => ({
    CIDR: spec.cidr,
    SPACE: spec.space,
    PROVIDER: spec.provider,
    ALLOCATED: Object.keys(status.allocations).length,
  }),
};
