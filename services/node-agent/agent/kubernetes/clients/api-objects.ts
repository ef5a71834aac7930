// Kubernetes' Node and Pod, with only the fields that the agent reads.
import type { Taint } from "../../../../../libs/api/index.js";

type ObjectCondition = Readonly<{
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
}>;

export type NodeObject = Readonly<{
  metadata: Readonly<{ name: string; resourceVersion: string; annotations?: Readonly<Record<string, string>> }>;
  spec: Readonly<{ unschedulable?: boolean; podCIDRs?: string[]; taints?: Taint[] }>;
  status?: Readonly<{
    nodeInfo?: Readonly<{ kubeletVersion: string; containerRuntimeVersion: string }>;
    addresses?: readonly Readonly<{ type: string; address: string }>[];
    conditions?: readonly ObjectCondition[];
    volumesAttached?: readonly Readonly<{ name: string }>[];
  }>;
}>;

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
    nodeName?: string;
    priorityClassName?: string;
    tolerations?: readonly Readonly<{ key?: string; effect?: string }>[];
    volumes?: readonly PodVolume[];
  }>;
  status?: Readonly<{
    phase?: string;
    conditions?: readonly ObjectCondition[];
    containerStatuses?: readonly Readonly<{ state?: { waiting?: { reason?: string } } }>[];
  }>;
}>;
