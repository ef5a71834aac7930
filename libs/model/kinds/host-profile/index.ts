import type { HostProfile } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import type { KindDefinition } from "../definition.js";
import { admitHostProfile } from "./admit.js";

export const hostProfile: KindDefinition<Whole<HostProfile>> = {
  admit: admitHostProfile,
  adminOnly: false,
  columns: ({ status }) => ({ HOSTS: `${status.readyHosts}/${status.hosts}` }),
};
