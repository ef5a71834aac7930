import { isReady } from "../../libs/api/conditions.js";
import type { Cluster } from "../../libs/api/index.js";
import { NodeAgentServiceService, TopologyServiceService } from "../../libs/api/index.js";
import type { Whole } from "../../libs/api/kind.js";
import { kinds } from "../../libs/api/kinds.js";
import { implement } from "../../libs/rpc/handlers.js";
import type { Service, ServiceContext } from "../../libs/server/process/service.js";
import { getResource } from "../../libs/server/resources/reads.js";
import { typedReads } from "../../libs/server/resources/typed-reads.js";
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
  const git = gitPart(context);
  const rollouts = rolloutsPart(context);
  const api = implement(TopologyServiceService, {
    resumeAfterRestore: {
      access: "installation",
      handle: ({ dryRun }, call) => resumeAfterRestore(context, dryRun, call),
    },
    getEffectiveProfile: {
      // The answer has the text of private files and every value, which is more than a viewer may see.
      access: "write",
      async handle(request, { signal }) {
        // The host is read here first, so that a wrong name gets the usual error.
        await getResource(store, kinds.host, request);
        return (await peers.connect("node-agent")).stub(NodeAgentServiceService).mergeProfiles(request, signal);
      },
    },
    ...backupCalls(context),
    ...git.calls,
    ...rollouts.calls,
    ...kubeconfigCalls(context),
    ...nodeCalls(context),
    ...typedReads(store),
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
