import { listSome } from "../../../../libs/base/text.js";
import { sleep } from "../../../../libs/base/waiting.js";
import { type ApiServer, nodePath } from "../clients/api-server.js";
import { apiServerAt } from "../places.js";
import type { Step } from "../step.js";

type Pod = Readonly<{
  metadata: Readonly<{
    name: string;
    namespace: string;
    uid: string;
    deletionTimestamp?: string;
    annotations?: Record<string, string>;
    ownerReferences?: { kind: string }[];
  }>;
}>;
type Node = Readonly<{
  metadata: Readonly<{ annotations?: Record<string, string> }>;
  spec: Readonly<{ unschedulable?: boolean }>;
  status?: Readonly<{ conditions?: { type: string; status: string }[]; volumesAttached?: unknown[] }>;
}>;
type Refusal = Readonly<{ details?: Readonly<{ causes?: { message: string }[] }> }>;

/** Marks a cordon as oakum's, so that it never lifts someone else's. */
const OWN_CORDON = "oakum/cordoned";
const POLL_MS = 500;
/** Within the operation's own time, so that the error can name the pods. */
const PODS_END_WITHIN_MS = 90_000;

/** A DaemonSet would only put its pod back, and the pod of a static manifest is the kubelet's. */
function belongsToNode({ metadata: { annotations = {}, ownerReferences = [] } }: Pod): boolean {
  return "kubernetes.io/config.mirror" in annotations || ownerReferences.some(({ kind }) => kind === "DaemonSet");
}

const nameOf = ({ metadata: { namespace, name } }: Pod): string => `${namespace}/${name}`;
const pathOf = ({ metadata: { namespace, name } }: Pod): string => `/api/v1/namespaces/${namespace}/pods/${name}`;

async function podsOn(api: ApiServer, node: string, signal: AbortSignal): Promise<Pod[]> {
  const path = `/api/v1/pods?fieldSelector=${encodeURIComponent(`spec.nodeName=${node}`)}`;
  return (await api.require<{ items: Pod[] }>(path, { signal })).items.filter((pod) => !belongsToNode(pod));
}

async function evict(api: ApiServer, pod: Pod, how: "try" | "ask" | "force", signal: AbortSignal): Promise<void> {
  const { name, namespace, uid, deletionTimestamp } = pod.metadata;
  if (deletionTimestamp) return;
  const deleteOptions = { preconditions: { uid }, dryRun: how === "try" ? ["All"] : [] };
  const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace }, deleteOptions };
  const reply = await api.call<Refusal>(`${pathOf(pod)}/eviction`, { body, signal });
  // 409 is another pod of that name.
  if (reply.ok || reply.status === 404 || reply.status === 409) return;
  if (how === "force") return void (await api.ifThere(pathOf(pod), { method: "DELETE", body: deleteOptions, signal }));
  throw new Error(
    `the pod ${nameOf(pod)} cannot be evicted: ${reply.body.details?.causes?.[0]?.message ?? reply.body.message}`,
  );
}

async function setCordon(api: ApiServer, name: string, cordoned: boolean, signal: AbortSignal): Promise<void> {
  const node = await api.ifThere<Node>(nodePath(name), { signal });
  if (cordoned ? node?.spec.unschedulable : !node?.metadata.annotations?.[OWN_CORDON]) return;
  const annotations = { [OWN_CORDON]: cordoned ? "true" : null };
  await api.patch(nodePath(name), { metadata: { annotations }, spec: { unschedulable: cordoned || null } }, signal);
}

export const uncordon: Step = async ({ places, operation, signal }) =>
  setCordon(await apiServerAt(places), operation.node, false, signal);

/** Throws at once when a disruption budget refuses, and if it does so from the start, nothing has been touched. */
export const drain: Step = async ({ places, operation: { node, force }, volumesWithinMs, signal }) => {
  const [api, podsUntilMs] = [await apiServerAt(places), performance.now() + PODS_END_WITHIN_MS];
  for (const pod of force ? [] : await podsOn(api, node, signal)) await evict(api, pod, "try", signal);
  await setCordon(api, node, true, signal);
  let volumesUntilMs: number | undefined;
  for (; ; await sleep(POLL_MS, signal)) {
    signal.throwIfAborted();
    const pods = await podsOn(api, node, signal);
    for (const pod of pods) await evict(api, pod, force ? "force" : "ask", signal);
    const { conditions = [], volumesAttached = [] } =
      (await api.ifThere<Node>(nodePath(node), { signal }))?.status ?? {};
    // No kubelet is there to finish them off.
    if (conditions.some(({ type, status }) => type === "Ready" && status === "Unknown")) return;
    if (pods.length === 0) {
      volumesUntilMs ??= performance.now() + volumesWithinMs;
      if (force || volumesAttached.length === 0 || performance.now() >= volumesUntilMs) return;
    } else if (performance.now() > podsUntilMs) {
      if (force) return;
      throw new Error(`these pods have been evicted, and have not ended yet: ${listSome(pods.map(nameOf))}`);
    }
  }
};
