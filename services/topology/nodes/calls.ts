import type { Claim } from "../../../libs/api/index.js";
import {
  type ForceDrainRequest,
  NodeAction,
  type ReleaseClusterRequest,
  type ReleaseClusterResponse,
  Role,
} from "../../../libs/api/index.js";
import { kinds, referenceTo } from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL, entryOf } from "../../../libs/api/labels.js";
import { listSome } from "../../../libs/base/text.js";
import { purposeOf } from "../../../libs/model/disruption/claims.js";
import { hasProviderBalancer } from "../../../libs/model/kubernetes/endpoint.js";
import { viewFrom } from "../../../libs/model/kubernetes/view.js";
import { isConnected } from "../../../libs/model/machine/spare-hosts.js";
import { failedPrecondition, invalidArgument } from "../../../libs/rpc/errors.js";
import type { Call } from "../../../libs/rpc/handlers.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { deleteResource } from "../../../libs/server/resources/delete.js";
import { getResource } from "../../../libs/server/resources/reads.js";
import { retryConflicts, type Store } from "../../../libs/store/store.js";
import { update } from "../../../libs/store/writes.js";
import type { TopologyPart } from "../part.js";
import { askAgent } from "./ask-agent.js";
import { draftAdoption } from "./draft-adoption.js";

const MAX_REASON_LENGTH = 500;

/** Every claim begins with a drain, except for tasks other than maintenance, which leave a node's pods in place. */
function awaitsDrain(claim: Claim): boolean {
  const purpose = purposeOf(claim);
  return !claim.drained && purpose !== undefined && (purpose.kind !== "task" || purpose.task === "maintain");
}

/** Marks a machine's claim, so that the planner stops waiting for the pods that block its drain. */
async function forceDrain(store: Store, request: ForceDrainRequest, actor: string): Promise<void> {
  const { name, reason } = request;
  if (reason.trim() === "" || reason.length > MAX_REASON_LENGTH)
    throw invalidArgument("reason", `is required, and at most ${MAX_REASON_LENGTH} characters long`);

  const machine = await getResource(store, kinds.machine, request);
  const { project, labels, uid } = machine.metadata;
  const budget = await store.get(kinds.disruptionBudget, project, labels[CLUSTER_LABEL] ?? "");
  const claim = budget && entryOf(budget.spec.claims, name);
  if (!budget || claim?.uid !== uid || !machine.spec.versions || !awaitsDrain(claim))
    throw failedPrecondition("NOT_DRAINING", `${name} is not waiting to be drained; see \`oakum why machine ${name}\``);

  const claims = { ...budget.spec.claims, [name]: { ...claim, forcedBy: actor } };
  await store.commit({
    writes: [update(kinds.disruptionBudget, budget, { spec: { ...budget.spec, claims } })],
    events: [{ subject: referenceTo(kinds.machine, machine), reason: "DrainForced", message: reason, warning: true }],
    actor,
  });
}

/** Stops managing a cluster and leaves it running. Returns an admin's kubeconfig, so that the caller keeps access. */
async function releaseCluster(
  context: ServiceContext,
  request: ReleaseClusterRequest,
  call: Call,
): Promise<ReleaseClusterResponse> {
  const { store, installation } = context;
  call.rights.require(Role.ADMIN, request.project, "releasing a cluster");
  const cluster = await getResource(store, kinds.cluster, request);
  const { project, name, deletingSince } = cluster.metadata;
  const target = referenceTo(kinds.cluster, cluster);
  const refusal = (why: string): Error => failedPrecondition("NOT_RELEASABLE", `cannot release ${name}: ${why}`);
  if (cluster.spec.version === "" || cluster.status.simulated)
    throw refusal("it is no real Kubernetes cluster; delete it instead");
  if (deletingSince) throw refusal(`it is being ${cluster.status.releasing ? "released" : "deleted"} already`);
  if (installation.isPaused) throw refusal("oakum has been restored, and asks no agent until `oakum resume`");
  if (hasProviderBalancer(await store.get(kinds.clusterInfrastructure, project, name)))
    throw refusal("its API is behind a load balancer that would be deleted with it");
  // This dry run fails if the cluster may not be deleted, such as when it is protected.
  await deleteResource(store, kinds.cluster, target, true, call, { releasing: true });

  const hosts = (await store.all(kinds.host, project)).filter(
    ({ metadata }) => metadata.labels[CLUSTER_LABEL] === name,
  );
  const unreachable = hosts
    .filter((host) => !isConnected(host) || host.status.hold)
    .map(({ metadata }) => metadata.name);
  if (unreachable.length > 0) throw refusal(`the agent on ${listSome(unreachable)} must be connected and not held`);
  const { claims = {}, permits = {} } = (await store.get(kinds.disruptionBudget, project, name))?.spec ?? {};
  const busy = Object.keys({ ...claims, ...permits });
  if (busy.length > 0) throw refusal(`oakum is in the middle of work on ${listSome(busy)}; wait for it`);
  const host = hosts.find(viewFrom)?.metadata.name;
  if (host === undefined) throw refusal(`none of its API servers answers; see \`oakum why cluster ${name}\``);

  const names = hosts.map(({ metadata }) => metadata.name);
  if (request.dryRun) return { hosts: names, kubeconfig: "" };
  const kubeconfig = await askAgent(context, { project, host }, { action: NodeAction.HAND_OVER }, call.signal);
  await deleteResource(store, kinds.cluster, target, false, call, { releasing: true });
  return { hosts: names, kubeconfig };
}

export function nodeCalls(
  context: ServiceContext,
): TopologyPart<"forceDrain" | "draftAdoption" | "releaseCluster">["calls"] {
  return {
    forceDrain: {
      access: "write",
      handle: (request, { actor }) => retryConflicts(() => forceDrain(context.store, request, actor)).then(() => ({})),
    },
    draftAdoption: { access: "write", handle: (request, { signal }) => draftAdoption(context, request, signal) },
    releaseCluster: { access: "write", handle: (request, call) => releaseCluster(context, request, call) },
  };
}
