import { stringify } from "yaml";
import { ARCHITECTURE } from "./cloud-image.js";

/** The name of the demo's Provider, ClusterClass and Cluster. */
export const DEMO_NAME = "demo";
/** The port on which every node answers for the Service `hello`. */
export const PAGE_PORT = 30080;
/** This is Kubernetes' own copy of busybox, so that the demo needs only the registry that every cluster needs. */
export const PAGE_IMAGE = "registry.k8s.io/e2e-test-images/busybox:1.36.1-1";

/** The settings of the demo's libvirt virtual machines. */
export type GuestSettings = Readonly<{ acceleration: boolean; image: string; apiAddress: string | undefined }>;

/** Without `guests`, the machines come from the `local` provider. */
type DemoSettings = Readonly<{ version: string; guests?: GuestSettings | undefined }>;

/** Emulated processors are slow, so these timeouts are four times kubeadm's defaults. */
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

// In the specs below, a field that is undefined is left out of the YAML.

function providerSpec(guests: GuestSettings | undefined): object {
  if (guests === undefined) return { type: "local" };
  return {
    type: "libvirt",
    libvirt: { acceleration: guests.acceleration },
    images: [{ source: guests.image, architecture: ARCHITECTURE }],
    agentTimeout: guests.acceleration ? undefined : "1h",
  };
}

function groupSpec(guests: GuestSettings | undefined): object {
  if (guests === undefined) return { machine: { provider: DEMO_NAME } };
  return {
    machine: { provider: DEMO_NAME, constraints: { cores: 2, memory: "2GiB", architecture: ARCHITECTURE } },
    bootstrap: guests.acceleration ? undefined : { timeouts: EMULATED_TIMEOUTS },
  };
}

function formatResource(kind: string, spec: object): string {
  const resource = { apiVersion: "oakum/v1", kind, metadata: { name: DEMO_NAME }, spec };
  return stringify(resource, { aliasDuplicateObjects: false, lineWidth: 0 });
}

/**
 * Returns the YAML for a cluster of one control-plane machine and one worker, without the kinds that the user replaces.
 */
export function kubernetesManifest({ version, guests }: DemoSettings, replacedKinds: readonly string[]): string {
  const specsByKind = {
    Provider: providerSpec(guests),
    ClusterClass: {
      provisioner: "kubeadm",
      infrastructure: { addons: { hello: { content: PAGE_ADDON } } },
      controlPlane: groupSpec(guests),
      workers: { deployments: [{ name: "general", ...groupSpec(guests) }] },
    },
    Cluster: {
      class: DEMO_NAME,
      version,
      endpoint: guests?.apiAddress ? { address: guests.apiAddress } : undefined,
      controlPlane: { replicas: 1 },
      workers: { deployments: [{ name: "work", class: "general", replicas: 1 }] },
    },
  };

  return Object.entries(specsByKind)
    .filter(([kind]) => !replacedKinds.includes(kind))
    .map(([kind, spec]) => formatResource(kind, spec))
    .join("---\n");
}
