type Flags = Record<string, string> | { name: string; value: string }[];
type Image = Readonly<{ imageRepository?: string; imageTag?: string }>;

export type StoredComponent = Image & Readonly<{ extraArgs?: Flags; extraVolumes?: object[]; certSANs?: string[] }>;

/** What an agent of the control plane tells of its cluster. `config` is kubeadm's ClusterConfiguration. */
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
