import type { Cluster } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import { kinds } from "../../../api/kinds.js";
import type { KindDefinition } from "../definition.js";
import { admitCluster } from "./admit.js";
import { bindCluster } from "./class-revisions.js";
import { countNewMachines } from "./machine-counts.js";
import { keepPresentSizes } from "./present-sizes.js";

export const cluster: KindDefinition<Whole<Cluster>> = {
  admit: admitCluster,
  countNewMachines,
  async checkAgainstOthers(resource, root, world): Promise<void> {
    await keepPresentSizes(resource, world);
    // A cluster is laid over its class only if the class is valid by itself, too.
    const givenClass = world.given(kinds.clusterClass, resource.metadata.project, resource.spec.class);
    if (givenClass && world.invalid.has(givenClass)) return;
    await bindCluster(resource, root.at("spec"), world);
  },
  adminOnly: false,
  columns({ spec, status }) {
    const isUpgrading = status.version !== "" && status.version !== spec.version;
    return {
      CLASS: spec.class,
      REVISION: status.classRevision || "",
      VERSION: isUpgrading ? `${status.version} → ${spec.version}` : status.version,
      MACHINES: `${status.readyMachines}/${status.wantedMachines}`,
    };
  },
};
