// Waits for a node's critical pods. A Node turns Ready before kube-proxy and similar pods run on it, and pods that move
// there meanwhile can reach no Service.
import { listSome } from "../../../../../libs/base/text.js";
import { sleep } from "../../../../../libs/base/waiting.js";
import { UNFINISHED } from "../../../../../libs/model/kubernetes/unfinished.js";
import type { NodeObject, Pod } from "../clients/api-objects.js";
import { type ApiServer, nodePath } from "../clients/api-server.js";
import { belongsToNode, listPodsOn, nameOf } from "../drain/pods.js";
import { KUBE_PROXY } from "../kubeadm/cluster-config.js";

/** A pod that is broken for good must not hold up its node, since changing the node may be what repairs it. */
const GIVE_UP_AFTER_MS = 180_000;
/** An attempt ends after this long, so that it can report what it is waiting for. */
const REPORT_AFTER_MS = 20_000;
const POLL_MS = 250;

function isCritical(pod: Pod): boolean {
  const isStatic = pod.metadata.annotations?.["kubernetes.io/config.mirror"] !== undefined;
  return belongsToNode(pod) && !isStatic && pod.spec.priorityClassName === "system-node-critical";
}

const isReady = ({ status }: Pod): boolean =>
  status?.conditions?.some((each) => each.type === "Ready" && each.status === "True") ?? false;

async function findMissingPods(api: ApiServer, node: string, signal: AbortSignal): Promise<string[]> {
  const pods = await listPodsOn(api, node, signal);
  const unready = pods.filter((pod) => isCritical(pod) && !isReady(pod)).map(nameOf);
  // kube-proxy's pod is created a moment after the Node, so it may not be listed yet.
  const hasProxy = pods.some(({ metadata }) => metadata.labels?.["k8s-app"] === "kube-proxy");
  const lacksProxy = !hasProxy && (await api.ifThere(KUBE_PROXY, { signal })) !== undefined;
  return lacksProxy ? ["kube-system/kube-proxy", ...unready] : unready;
}

/**
 * Waits for the DaemonSets' pods of the priority `system-node-critical`, on a node that has just joined or come back.
 */
export async function untilCriticalPodsRun(api: ApiServer, name: string, signal: AbortSignal): Promise<void> {
  const node = await api.ifThere<NodeObject>(nodePath(name), { signal });
  const changedAt = node?.status?.conditions?.find(({ type }) => type === "Ready")?.lastTransitionTime;
  const giveUpAtMs = changedAt ? Date.parse(changedAt) + GIVE_UP_AFTER_MS : 0;
  const reportAtMs = performance.now() + REPORT_AFTER_MS;
  while (Date.now() < giveUpAtMs) {
    const missing = await findMissingPods(api, name, signal);
    if (missing.length === 0) return;
    if (performance.now() > reportAtMs) throw new Error(`${UNFINISHED}not ready on it yet: ${listSome(missing)}`);
    await sleep(POLL_MS, signal);
    signal.throwIfAborted();
  }
}
