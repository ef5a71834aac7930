// What agents report, as JSON, about a cluster that oakum is about to adopt.

type Flags = Record<string, string> | { name: string; value: string }[];
type Image = Readonly<{ imageRepository?: string; imageTag?: string }>;

export type StoredComponent = Image & Readonly<{ extraArgs?: Flags; extraVolumes?: object[]; certSANs?: string[] }>;

/** What an agent on the control plane reports about its cluster. `config` is kubeadm's ClusterConfiguration. */
export type ClusterDescription = Readonly<{
  ownServer: string;
  hasKubeProxy: boolean;
  config: Readonly<{
    controlPlaneEndpoint?: string;
    imageRepository?: string;
    featureGates?: Record<string, boolean>;
    certificateValidityPeriod?: string;
    networking?: Readonly<{ podSubnet?: string; serviceSubnet?: string; dnsDomain?: string }>;
    apiServer?: StoredComponent;
    controllerManager?: StoredComponent;
    scheduler?: StoredComponent;
    dns?: Image;
    etcd?: Readonly<{ local?: StoredComponent; external?: object }>;
  }>;
}>;

/** The edits on a node that kubeadm's next upgrade would drop. */
export type NodeEdits = Readonly<{
  /** The names of the edited settings in each file. Their values are never reported. */
  edits: readonly Readonly<{ file: string; settings: readonly string[] }>[];
  /** The settings in oakum's own patch for the kubelet, which are kept only if the class has them. */
  kubelet: Readonly<Record<string, unknown>>;
  /** Whether the node's API server has proxy variables, which upgrades take from the Project. */
  usesProxy?: boolean;
  /** Why the node's files could not be compared. */
  failure?: string;
}>;
