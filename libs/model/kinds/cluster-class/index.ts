import type { ClusterClass } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import { loadEnginesFor } from "../../cluster/engines.js";
import { checkFollowers } from "../cluster/class-revisions.js";
import type { KindDefinition } from "../definition.js";
import { admitClusterClass } from "./admit.js";

export const clusterClass: KindDefinition<Whole<ClusterClass>> = {
  admit: admitClusterClass,
  prepare: ({ spec }) => loadEnginesFor(spec),
  checkAgainstOthers: checkFollowers,
  adminOnly: false,
  columns: ({ metadata, spec }) => ({ PROVISIONER: spec.provisioner, REVISION: metadata.generation }),
};
