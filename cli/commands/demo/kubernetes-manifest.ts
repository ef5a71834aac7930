import { stringify } from "yaml";
import { ARCHITECTURE } from "./cloud-image.js";

export const DEMO = "demo";
/** Every node answers on it for the Service `hello`. */
export const PAGE_PORT = 30080;
/** Kubernetes' own copy of busybox, so that the demo needs no registry but the one that every cluster needs. */
export const PAGE_IMAGE = "registry.k8s.io/e2e-test-images/busybox:1.36.1-1";

export type Guests = Readonly<{ acceleration: boolean; image: string; apiAddress: string | undefined }>;
/** Without `guests`, the machines are the `local` provider's. */
export type DemoFacts = Readonly<{ version: string; guests?: Guests | undefined }>;

/** Four times kubeadm's own. */
const EMULATED_TIMEOUTS = {
  controlPlaneComponentHealthCheck: "16m",
  kubeletHealthCheck: "16m",
  kubernetesAPICall: "4m",
  etcdAPICall: "8m",
  tlsBootstrap: "20m",
  discovery: "20m",
};

const PAGE_ADDON = `apiVersion: apps/v1
kind: Deployment
metadata: { name: hello }
spec:
  selector: { matchLabels: { app: hello } }
  template:
    metadata: { labels: { app: hello } }
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: hello
          image: ${PAGE_IMAGE}
          command: [sh, -c, 'echo "Hello from the pod $HOSTNAME" >/tmp/index.html && exec httpd -f -p 8080 -h /tmp']
          readinessProbe: { httpGet: { port: 8080 }, periodSeconds: 1 }
---
apiVersion: v1
kind: Service
metadata: { name: hello }
spec:
  type: NodePort
  selector: { app: hello }
  ports: [{ port: 80, targetPort: 8080, nodePort: ${PAGE_PORT} }]
`;

function providerOf(guests: Guests | undefined): object {
  if (guests === undefined) return { type: "local" };
  return {
    type: "libvirt",
    libvirt: { acceleration: guests.acceleration },
    images: [{ source: guests.image, architecture: ARCHITECTURE }],
    ...(!guests.acceleration && { agentTimeout: "1h" }),
  };
}

function groupOf(guests: Guests | undefined): object {
  if (guests === undefined) return { machine: { provider: DEMO } };
  return {
    machine: { provider: DEMO, constraints: { cores: 2, memory: "2GiB", architecture: ARCHITECTURE } },
    ...(!guests.acceleration && { bootstrap: { timeouts: EMULATED_TIMEOUTS } }),
  };
}

/** One control-plane machine and one worker, as YAML, without the kinds in `replaced`. */
export function kubernetesManifest({ version, guests }: DemoFacts, replaced: readonly string[]): string {
  const specs = {
    Provider: providerOf(guests),
    ClusterClass: {
      provisioner: "kubeadm",
      infrastructure: { addons: { hello: { content: PAGE_ADDON } } },
      controlPlane: groupOf(guests),
      workers: { deployments: [{ name: "general", ...groupOf(guests) }] },
    },
    Cluster: {
      class: DEMO,
      version,
      endpoint: guests?.apiAddress && { address: guests.apiAddress },
      controlPlane: { replicas: 1 },
      workers: { deployments: [{ name: "work", class: "general", replicas: 1 }] },
    },
  };
  const options = { aliasDuplicateObjects: false, lineWidth: 0 };
  return Object.entries(specs)
    .filter(([kind]) => !replaced.includes(kind))
    .map(([kind, spec]) => stringify({ apiVersion: "oakum/v1", kind, metadata: { name: DEMO }, spec }, options))
    .join("---\n");
}
