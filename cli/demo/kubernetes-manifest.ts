import { stringify } from "yaml";
import { ARCHITECTURE } from "./cloud-image.js";

export const DEMO = "demo";

export type DemoFacts = Readonly<{ acceleration: boolean; image: string; apiAddress: string | undefined }>;

/** Four times kubeadm's own. */
const EMULATED_TIMEOUTS = {
  controlPlaneComponentHealthCheck: "16m",
  kubeletHealthCheck: "16m",
  kubernetesAPICall: "4m",
  etcdAPICall: "8m",
  tlsBootstrap: "20m",
  discovery: "20m",
};

/** One control-plane machine and one worker, as YAML, without the kinds in `replaced`. */
export function kubernetesManifest(
  { acceleration, image, apiAddress }: DemoFacts,
  replaced: readonly string[],
): string {
  const group = {
    machine: { provider: DEMO, constraints: { cores: 2, memory: "2GiB", architecture: ARCHITECTURE } },
    ...(!acceleration && { bootstrap: { timeouts: EMULATED_TIMEOUTS } }),
  };
  const specs = {
    Provider: {
      type: "libvirt",
      libvirt: { acceleration },
      images: [{ source: image, architecture: ARCHITECTURE }],
      ...(!acceleration && { agentTimeout: "1h" }),
    },
    ClusterClass: {
      provisioner: "kubeadm",
      controlPlane: group,
      workers: { deployments: [{ name: "general", ...group }] },
    },
    Cluster: {
      class: DEMO,
      version: "1.33.4",
      endpoint: apiAddress && { address: apiAddress },
      network: { pods: ["10.244.0.0/16"] },
      controlPlane: { replicas: 1 },
      workers: { deployments: [{ name: "work", class: "general", replicas: 1 }] },
    },
  };
  return Object.entries(specs)
    .filter(([kind]) => !replaced.includes(kind))
    .map(([kind, spec]) =>
      stringify({ apiVersion: "oakum/v1", kind, metadata: { name: DEMO }, spec }, { aliasDuplicateObjects: false }),
    )
    .join("---\n");
}
