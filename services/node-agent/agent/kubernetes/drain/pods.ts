// Lists the pods on a node, and answers the questions that a drain asks about each.
import type { Pod } from "../clients/api-objects.js";
import type { ApiServer } from "../clients/api-server.js";

const CORDON_TAINT = "node.kubernetes.io/unschedulable";

export const nameOf = ({ metadata }: Pod): string => `${metadata.namespace}/${metadata.name}`;

export const isEnding = ({ metadata }: Pod): boolean => metadata.deletionTimestamp !== undefined;

export const hasCompleted = ({ status }: Pod): boolean => status?.phase === "Succeeded" || status?.phase === "Failed";

/** Whether the pod is tied to its node. A DaemonSet would only put its pod back, and a static pod is the kubelet's. */
export function belongsToNode({ metadata: { annotations = {}, ownerReferences = [] } }: Pod): boolean {
  return "kubernetes.io/config.mirror" in annotations || ownerReferences.some(({ kind }) => kind === "DaemonSet");
}

/** A pod with no owner was created by hand, and nothing would create it again. */
export const hasNoOwner = ({ metadata: { ownerReferences = [] } }: Pod): boolean => ownerReferences.length === 0;

/** A toleration with no key matches every taint, and one with no effect matches every effect. */
export function toleratesCordon({ spec: { tolerations = [] } }: Pod): boolean {
  return tolerations.some(
    ({ key = CORDON_TAINT, effect = "NoSchedule" }) => key === CORDON_TAINT && effect === "NoSchedule",
  );
}

export async function listPodsOn(api: ApiServer, node: string, signal: AbortSignal): Promise<Pod[]> {
  const path = `/api/v1/pods?fieldSelector=${encodeURIComponent(`spec.nodeName=${node}`)}`;
  const { items } = await api.require<{ items: Pod[] }>(path, { signal });
  return items;
}
