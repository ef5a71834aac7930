import { TopologyServiceService } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { implement } from "../../libs/rpc/handlers.js";
import { readsOf } from "../../libs/system/reads.js";
import type { Service, ServiceContext } from "../../libs/system/service.js";
import { budgetController } from "./budget-controller.js";
import { clusterController, TOPOLOGY_KINDS } from "./cluster-controller.js";
import { preview } from "./preview.js";

export function topologyService({ store, peers }: ServiceContext): Service {
  const reads = readsOf(store);
  const api = implement(TopologyServiceService, {
    getCluster: reads.get(kinds.cluster),
    listClusters: reads.list(kinds.cluster),
    watchClusters: reads.watch(kinds.cluster),
    getClusterClass: reads.get(kinds.clusterClass),
    listClusterClasses: reads.list(kinds.clusterClass),
    watchClusterClasses: reads.watch(kinds.clusterClass),
    getClusterClassRevision: reads.get(kinds.clusterClassRevision),
    listClusterClassRevisions: reads.list(kinds.clusterClassRevision),
    watchClusterClassRevisions: reads.watch(kinds.clusterClassRevision),
    getMachineDeployment: reads.get(kinds.machineDeployment),
    listMachineDeployments: reads.list(kinds.machineDeployment),
    watchMachineDeployments: reads.watch(kinds.machineDeployment),
    getControlPlane: reads.get(kinds.controlPlane),
    listControlPlanes: reads.list(kinds.controlPlane),
    watchControlPlanes: reads.watch(kinds.controlPlane),
    getMachinePool: reads.get(kinds.machinePool),
    listMachinePools: reads.list(kinds.machinePool),
    watchMachinePools: reads.watch(kinds.machinePool),
    getHook: reads.get(kinds.hook),
    listHooks: reads.list(kinds.hook),
    watchHooks: reads.watch(kinds.hook),
    getMachineSet: reads.get(kinds.machineSet),
    listMachineSets: reads.list(kinds.machineSet),
    watchMachineSets: reads.watch(kinds.machineSet),
  });
  return {
    implementations: [api],
    planner: (proposal, signal) => preview(proposal, store, peers, signal),
    controllers: {
      kinds: TOPOLOGY_KINDS,
      prepare(term) {
        const controllers = [clusterController(term, peers), budgetController(term)];
        return async () => void (await Promise.all(controllers.map((controller) => controller.run(term.signal))));
      },
    },
  };
}
