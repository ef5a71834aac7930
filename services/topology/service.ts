import { isReady } from "../../libs/api/conditions.js";
import type { Cluster } from "../../libs/api/index.js";
import { TopologyServiceService } from "../../libs/api/index.js";
import type { Whole } from "../../libs/api/kind.js";
import { kinds } from "../../libs/api/kinds.js";
import { implement } from "../../libs/rpc/handlers.js";
import type { Service, ServiceContext } from "../../libs/server/process/service.js";
import { readsOf } from "../../libs/server/resources/reads.js";
import { observe, tally } from "../../libs/telemetry/metrics.js";
import { backupCalls } from "./backups/calls.js";
import { budgetController } from "./cluster/budget-controller.js";
import { clusterController } from "./cluster/cluster-controller.js";
import { TOPOLOGY_KINDS } from "./cluster/snapshot-source.js";
import { gitPart } from "./git/part.js";
import { nodeCalls } from "./nodes/calls.js";
import { kubeconfigCalls } from "./nodes/kubeconfig.js";
import { forecastShrinking } from "./plan/forecast-shrinking.js";
import { preview } from "./plan/preview.js";
import { resumeAfterRestore } from "./resume.js";
import { rolloutsPart } from "./rollouts/part.js";

function stateForMetrics(cluster: Whole<Cluster>): "ready" | "paused" | "not_ready" {
  if (cluster.spec.paused) return "paused";
  return isReady(cluster) ? "ready" : "not_ready";
}

/** Assembles the topology service: its gRPC calls, its part in `oakum plan`, and its controllers. */
export function topologyService(context: ServiceContext): Service {
  const { store, peers, installation } = context;
  const reads = readsOf(store);
  const git = gitPart(context);
  const rollouts = rolloutsPart(context);
  const api = implement(TopologyServiceService, {
    resumeAfterRestore: {
      access: "installation",
      handle: ({ dryRun }, call) => resumeAfterRestore(context, dryRun, call),
    },
    ...backupCalls(context),
    ...git.calls,
    ...rollouts.calls,
    ...kubeconfigCalls(context),
    ...nodeCalls(context),
    getGitSource: reads.get(kinds.gitSource),
    listGitSources: reads.list(kinds.gitSource),
    watchGitSources: reads.watch(kinds.gitSource),
    getRollout: reads.get(kinds.rollout),
    listRollouts: reads.list(kinds.rollout),
    watchRollouts: reads.watch(kinds.rollout),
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
    planner: {
      preview: (proposal, signal) => preview(proposal, store, peers, signal),
      forecastShrinking: (proposal) => forecastShrinking(proposal, store),
    },
    controllers: {
      kinds: [...new Set([...TOPOLOGY_KINDS, ...git.kinds, ...rollouts.kinds])],
      prepare(term) {
        const controllers = [clusterController(term, context), budgetController(term)];
        const work = [
          git.prepare(term),
          rollouts.prepare(term),
          ...controllers.map((controller) => () => controller.run(term.signal)),
        ];
        observe("clusters", term.signal, () =>
          tally(term.cache.all(kinds.cluster), ["ready", "paused", "not_ready"], stateForMetrics),
        );
        return () =>
          installation.whenResumed(term.signal, async () => {
            // Ending the pause after a restore also pauses some clusters. The cache must show that before work starts.
            await term.cache.reached(installation.record.metadata.revision, term.signal);
            await Promise.all(work.map((run) => run()));
          });
      },
    },
  };
}
