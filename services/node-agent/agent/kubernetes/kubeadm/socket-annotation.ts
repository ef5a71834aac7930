import type { NodeObject } from "../clients/api-objects.js";
import { nodePath } from "../clients/api-server.js";
import { kubeletApi } from "../clients/places.js";
import type { StepContext } from "../step.js";
import { CRI_SOCKET } from "./kubeadm-config.js";

export const SOCKET_ANNOTATION = "kubeadm.alpha.kubernetes.io/cri-socket";

/**
 * `kubeadm upgrade` finds the runtime's socket in an annotation that the join has put on the Node, and fails without
 * it. A kubelet that registers again, as after a restore or `kubectl delete node`, does not bring the annotation back.
 */
export async function ensureSocketAnnotation({ places, operation, signal }: StepContext): Promise<void> {
  const api = await kubeletApi(places);
  const path = nodePath(operation.node);
  const node = await api.ifThere<NodeObject>(path, { signal });
  // An adopted node may name the socket by another path.
  if (node?.metadata.annotations?.[SOCKET_ANNOTATION]) return;
  await api.patch(path, { metadata: { annotations: { [SOCKET_ANNOTATION]: CRI_SOCKET } } }, signal);
}
