// Finds the Deployments and DaemonSets that a cluster waits for, and whether they are available.
import type { ApiServer } from "../clients/api-server.js";

/** The label that names the add-on which an object belongs to. */
export const ADDON_LABEL = "oakum/addon";
/** The label that a Deployment or DaemonSet has for as long as an add-on declares it. */
export const AWAITED_LABEL = "oakum/awaited";

const RESOURCES = { Deployment: "deployments", DaemonSet: "daemonsets" } as const;
type WorkloadKind = keyof typeof RESOURCES;

type Counts = "observedGeneration" | "replicas" | "updatedReplicas" | "availableReplicas";
type NodeCounts = "desiredNumberScheduled" | "updatedNumberScheduled" | "numberAvailable";
export type Workload = Readonly<{
  kind: WorkloadKind;
  metadata: Readonly<{ name: string; namespace: string; generation: number; deletionTimestamp?: string }>;
  spec: Readonly<{ replicas?: number; updateStrategy?: Readonly<{ type: string }> }>;
  status: Readonly<Partial<Record<Counts | NodeCounts, number>> & { conditions?: { type: string; status: string }[] }>;
}>;

export const isWorkload = ({ apiVersion, kind }: Readonly<{ apiVersion: string; kind: string }>): boolean =>
  apiVersion === "apps/v1" && Object.hasOwn(RESOURCES, kind);

/** Pods of an earlier template do not count. Otherwise a change whose pods never start would pass. */
function isAvailable({ kind, metadata, spec, status }: Workload): boolean {
  if ((status.observedGeneration ?? 0) < metadata.generation) return false;
  if (kind === "DaemonSet") {
    const { desiredNumberScheduled: wanted = 0, updatedNumberScheduled = 0, numberAvailable = 0 } = status;
    return numberAvailable >= wanted && (updatedNumberScheduled >= wanted || spec.updateStrategy?.type === "OnDelete");
  }
  const { replicas = 0, updatedReplicas = 0, availableReplicas = 0, conditions = [] } = status;
  const hasEnough = conditions.some(({ type, status }) => type === "Available" && status === "True");
  return spec.replicas === 0 || (hasEnough && availableReplicas > 0 && updatedReplicas >= replicas);
}

/** With `cached`, the API server answers from its cache, which may be a moment behind. */
async function list(
  api: ApiServer,
  { place = "", selector, cached }: Readonly<{ place?: string; selector: string; cached: boolean }>,
  signal: AbortSignal,
): Promise<Workload[]> {
  const query = `labelSelector=${encodeURIComponent(selector)}${cached ? "&resourceVersion=0" : ""}`;
  const lists = (Object.keys(RESOURCES) as WorkloadKind[]).map(async (kind) => {
    const path = `/apis/apps/v1${place}/${RESOURCES[kind]}?${query}`;
    const { items } = await api.require<{ items: Workload[] }>(path, { signal });
    return items.map((item) => ({ ...item, kind }));
  });
  return (await Promise.all(lists)).flat();
}

/** Lists the awaited workloads, CoreDNS and kube-proxy that are not available, each as `NAMESPACE/NAME`. */
export async function unavailableWorkloads(
  api: ApiServer,
  { cached }: Readonly<{ cached: boolean }>,
  signal: AbortSignal,
): Promise<string[]> {
  const lists = await Promise.all([
    list(api, { selector: AWAITED_LABEL, cached }, signal),
    list(api, { place: "/namespaces/kube-system", selector: "k8s-app in (kube-dns,kube-proxy)", cached }, signal),
  ]);
  const names = lists
    .flat()
    .filter((workload) => !workload.metadata.deletionTimestamp && !isAvailable(workload))
    .map(({ metadata }) => `${metadata.namespace}/${metadata.name}`);
  return [...new Set(names)].sort();
}

/** Stops waiting for those of an add-on's workloads that it no longer declares. They go on running. */
export async function stopAwaiting(
  api: ApiServer,
  addon: string,
  isDeclared: (workload: Workload) => boolean,
  signal: AbortSignal,
): Promise<void> {
  const awaited = await list(api, { selector: `${ADDON_LABEL}=${addon},${AWAITED_LABEL}`, cached: false }, signal);
  for (const { kind, metadata } of awaited.filter((workload) => !isDeclared(workload))) {
    await api.require(`/apis/apps/v1/namespaces/${metadata.namespace}/${RESOURCES[kind]}/${metadata.name}`, {
      method: "PATCH",
      contentType: "application/merge-patch+json",
      signal,
      body: { metadata: { labels: { [AWAITED_LABEL]: null } } },
    });
  }
}
