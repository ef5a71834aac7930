// Asks the API server to evict pods, and distinguishes a refused eviction from a failed call.
import { messageOf } from "../../../../../libs/base/errors.js";
import { Limiter } from "../../../../../libs/base/waiting.js";
import type { Pod } from "../clients/api-objects.js";
import type { ApiServer } from "../clients/api-server.js";
import type { JsonReply } from "../clients/json-client.js";

/** `refused` is a decision of the cluster. With `failed` nothing was decided, so the pod does not count as tried. */
export type Eviction = Readonly<{ pod: Pod; outcome: "accepted" | "refused" | "failed"; reason: string }>;

type EvictionStatus = Readonly<{
  kind?: string;
  details?: Readonly<{ causes?: readonly Readonly<{ message: string }>[] }>;
}>;

const PARALLEL_EVICTIONS = 5;

function isRefusal({ status, body }: JsonReply<EvictionStatus>): boolean {
  // An overloaded API server also answers 429, but in plain text.
  if (body.kind !== "Status") return false;
  // A pod under two budgets can never be evicted, which the API server reports as an internal error.
  if (status === 500) return /more than one PodDisruptionBudget/.test(body.message ?? "");
  // A conflict is a lost race for the budget, or a new pod of the same name. The next round tells which.
  return status < 500 && status !== 401 && status !== 409;
}

async function evict(api: ApiServer, pod: Pod, force: boolean, signal: AbortSignal): Promise<Eviction> {
  const { name, namespace, uid } = pod.metadata;
  const path = `/api/v1/namespaces/${namespace}/pods/${name}`;
  const deleteOptions = { preconditions: { uid } };
  const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace }, deleteOptions };
  const isAccepted = ({ ok, status }: JsonReply<EvictionStatus>): boolean => ok || status === 404;

  let reply = await api.call<EvictionStatus>(`${path}/eviction`, { body, signal });
  if (force && !isAccepted(reply))
    reply = await api.call<EvictionStatus>(path, { method: "DELETE", body: deleteOptions, signal });
  if (isAccepted(reply)) return { pod, outcome: "accepted", reason: "" };
  const reason = reply.body.details?.causes?.[0]?.message ?? reply.body.message ?? `status ${reply.status}`;
  return { pod, outcome: isRefusal(reply) ? "refused" : "failed", reason };
}

/**
 * Tries to evict every pod, whatever happens to the others, because a budget may yield only once another pod has gone.
 * With `force`, a pod whose eviction is not accepted is deleted.
 */
export function evictAll(
  api: ApiServer,
  pods: readonly Pod[],
  force: boolean,
  signal: AbortSignal,
): Promise<Eviction[]> {
  const limiter = new Limiter(PARALLEL_EVICTIONS);
  return Promise.all(
    pods.map((pod) =>
      limiter
        .run(() => evict(api, pod, force, signal))
        .catch((error: unknown): Eviction => ({ pod, outcome: "failed", reason: messageOf(error) })),
    ),
  );
}
