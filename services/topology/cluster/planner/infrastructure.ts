import { deepEqual } from "fast-equals";
import { conditionOf, isReady, READY } from "../../../../libs/api/conditions.js";
import type { InfrastructureSpec } from "../../../../libs/api/index.js";
import { kinds, referenceTo } from "../../../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../../../libs/api/labels.js";
import { isBalancedByNodes } from "../../../../libs/model/kubernetes/endpoint.js";
import { podNetworkOf, VXLAN } from "../../../../libs/model/kubernetes/pod-network.js";
import type { Facts } from "./facts/facts.js";
import { awaitAdoptable } from "./groups/adoption.js";
import type { PlanStep } from "./steps/decision.js";
import { askHook } from "./steps/hooks.js";
import { DONE, done, inOrder, type Progress, waitFor } from "./steps/progress.js";

function askBeforeCreating(facts: Facts): Progress {
  const hasAnyPart = facts.infrastructure !== undefined || facts.snapshot.groups.length > 0;
  return hasAnyPart ? DONE : askHook(facts, "BeforeClusterCreate");
}

/** A cluster can never change these choices, so its first plan shows them. */
function announceNetwork(name: string, { endpoint, network }: InfrastructureSpec): PlanStep[] {
  const parts: string[] = [];
  if (podNetworkOf(network) === VXLAN) parts.push("a VXLAN tunnel between the nodes");
  if (isBalancedByNodes(endpoint)) parts.push("a balancer for the API on each node");
  return parts.length > 0 ? [{ action: "configure", kind: "Network", name, group: "", detail: parts.join(", ") }] : [];
}

function requestInfrastructure(facts: Facts, spec: InfrastructureSpec): Progress {
  if (deepEqual(facts.infrastructure?.spec, spec)) return DONE;
  const { project, name } = facts.cluster.metadata;
  const metadata = { project, name, labels: { [CLUSTER_LABEL]: name }, owner: facts.reference };
  const steps = facts.infrastructure ? [] : announceNetwork(name, spec);
  return done({ infrastructure: kinds.clusterInfrastructure.complete({ metadata, spec }), steps });
}

function awaitInfrastructure({ infrastructure, reference }: Facts): Progress {
  if (infrastructure && isReady(infrastructure)) return DONE;
  const cause = (infrastructure && conditionOf(infrastructure, READY)?.message) || "it is being prepared";
  const message = `no machine is made before the infrastructure is ready: ${cause}`;
  const causes = infrastructure && [referenceTo(kinds.clusterInfrastructure, infrastructure)];
  return waitFor(reference, "InfrastructureNotReady", message, { causes });
}

/** The steps that must be done before any machine is made or claimed. */
export function prepareInfrastructure(facts: Facts, spec: InfrastructureSpec): Progress {
  return inOrder([
    () => awaitAdoptable(facts),
    () => askBeforeCreating(facts),
    () => requestInfrastructure(facts, spec),
    () => awaitInfrastructure(facts),
  ]);
}
