import { type HostProfile, HostProfileSpec } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import type { KindDefinition } from "../definition.js";
import { admitHostProfile } from "./admit.js";
import { loadConditionsFor } from "./conditions.js";

export const hostProfile: KindDefinition<Whole<HostProfile>> = {
  prepare: ({ spec }) => loadConditionsFor([HostProfileSpec.fromPartial(spec ?? {})]),
  admit: admitHostProfile,
  adminOnly: false,
  columns: ({ status }) => ({ HOSTS: `${status.readyHosts}/${status.hosts}` }),
};
