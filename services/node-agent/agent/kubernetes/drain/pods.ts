// The pods on a node, as far as a drain looks at them.
import type { ApiServer } from "../clients/api-server.js";

export type PodVolume = Readonly<{
  name: string;
  persistentVolumeClaim?: Readonly<{ claimName: string }>;
  ephemeral?: object;
}>;

export type Pod = Readonly<{
  metadata: Readonly<{
    name: string;
    namespace: string;
    uid: string;
    creationTimestamp: string;
    deletionTimestamp?: string;
    labels?: Readonly<Record<string, string>>;
    annotations?: Readonly<Record<string, string>>;
    ownerReferences?: readonly Readonly<{ kind: string }>[];
  }>;
  spec: Readonly<{
    priorityClassName?: string;
    tolerations?: readonly Readonly<{ key?: string; effect?: string }>[];
    volumes?: readonly PodVolume[];
  }>;
  status?: Readonly<{ phase?: string; conditions?: readonly Readonly<{ type: string; status: string }>[] }>;
}>;

const CORDON_TAINT = "node.kubernetes.io/unschedulable";

export const nameOf = ({ metadata }: Pod): string => `${metadata.namespace}/${metadata.name}`;

export const isEnding = ({ metadata }: Pod): boolean => metadata.deletionTimestamp !== undefined;

export const hasCompleted = ({ status }: Pod): boolean => status?.phase === "Succeeded" || status?.phase === "Failed";

/** A DaemonSet would only put its pod back, and the pod of a static manifest is the kubelet's. */
export function belongsToNode({ metadata: { annotations = {}, ownerReferences = [] } }: Pod): boolean {
  return "kubernetes.io/config.mirror" in annotations || ownerReferences.some(({ kind }) => kind === "DaemonSet");
}

/** Such a pod was made by hand, and nothing would make it again. */
export const hasNoOwner = ({ metadata: { ownerReferences = [] } }: Pod): boolean => ownerReferences.length === 0;

/** A toleration with no key is for every taint, and one with no effect is for every effect. */
export function toleratesCordon({ spec: { tolerations = [] } }: Pod): boolean {
  return tolerations.some(
    ({ key = CORDON_TAINT, effect = "NoSchedule" }) => key === CORDON_TAINT && effect === "NoSchedule",
  );
}

export async function podsOn(api: ApiServer, node: string, signal: AbortSignal): Promise<Pod[]> {
  const path = `/api/v1/pods?fieldSelector=${encodeURIComponent(`spec.nodeName=${node}`)}`;
  const { items } = await api.require<{ items: Pod[] }>(path, { signal });
  return items;
}
