import type { ClusterProvisioner } from "../../../../../libs/model/kinds/cluster-class/admit.js";
import type { Facts } from "../facts/facts.js";
import { kubeadm } from "./kubeadm.js";
import { plain } from "./plain.js";
import type { Procedures } from "./work.js";

const PROCEDURES: Readonly<Record<ClusterProvisioner, Procedures>> = { plain, kubeadm };

export function proceduresOf({ snapshot }: Facts): Procedures {
  // Admission lets no class through that names another.
  return PROCEDURES[snapshot.classSpec.provisioner as ClusterProvisioner];
}
