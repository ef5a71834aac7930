import { documents } from "../support/manifests.js";
import { BUSYBOX } from "./images.js";
import { OLDER } from "./upstreams.js";

export const POD_NETWORK = "10.244.0.0/16";
export const WEB_SERVICE_ADDRESS = "10.96.0.80";

const WEB_SERVER = 'echo -n $HOSTNAME >/tmp/index.html; echo "$HOSTNAME is serving"; exec httpd -f -p 8080 -h /tmp';

const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** Returns `base` with `overrides` applied. Objects are merged deeply, and any other value is replaced. */
export function merged(base, overrides = {}) {
  const result = { ...base };
  for (const [key, value] of Object.entries(overrides)) {
    result[key] = isObject(value) && isObject(base[key]) ? merged(base[key], value) : value;
  }
  return result;
}

/**
 * Returns a ClusterClass and a Cluster, both called `name`, with the deployment `work`. `controlPlane` and `worker`
 * are merged into the class's groups, `classSpec` into the class, and `spec` into the cluster.
 */
export function clusterManifest({
  name = "prod",
  controlPlanes = 1,
  workers = 0,
  version = OLDER,
  provider = "lab",
  address,
  ...more
}) {
  const group = { machine: { provider } };
  const classSpec = {
    provisioner: "kubeadm",
    controlPlane: merged(group, more.controlPlane),
    workers: { deployments: [merged({ name: "general", ...group }, more.worker)] },
  };
  const spec = {
    class: name,
    classRevision: "latest",
    version,
    endpoint: { address },
    network: { pods: [POD_NETWORK] },
    controlPlane: { replicas: controlPlanes },
    workers: { deployments: [{ name: "work", class: "general", replicas: workers }] },
  };

  const document = (kind, spec) => JSON.stringify({ apiVersion: "oakum/v1", kind, metadata: { name }, spec });
  return documents(
    document("ClusterClass", merged(classSpec, more.classSpec)),
    document("Cluster", merged(spec, more.spec)),
  );
}

/** Returns the Deployment and the Service `web`, spread over all nodes. Each pod answers with its name. */
export function webManifest(replicas = 2, { nodePort, podSpec } = {}) {
  const metadata = { name: "web" };
  const labels = { app: "web" };
  const container = {
    name: "web",
    image: BUSYBOX,
    command: ["sh", "-c", WEB_SERVER],
    ports: [{ containerPort: 8080 }],
    readinessProbe: { httpGet: { path: "/", port: 8080 }, periodSeconds: 2, timeoutSeconds: 5 },
  };
  const spread = { maxSkew: 1, topologyKey: "kubernetes.io/hostname", whenUnsatisfiable: "ScheduleAnyway" };
  const pod = {
    containers: [container],
    // httpd ignores the signal to stop, and so goes on answering until kube-proxy has dropped the pod.
    terminationGracePeriodSeconds: 3,
    tolerations: [{ key: "node-role.kubernetes.io/control-plane", effect: "NoSchedule" }],
    topologySpreadConstraints: [{ ...spread, labelSelector: { matchLabels: labels } }],
  };
  const deployment = {
    replicas,
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: merged(pod, podSpec) },
  };

  const ports = [{ port: 80, targetPort: 8080, nodePort }];
  const service = {
    type: nodePort ? "NodePort" : "ClusterIP",
    clusterIP: WEB_SERVICE_ADDRESS,
    selector: labels,
    ports,
  };
  return documents(
    JSON.stringify({ apiVersion: "apps/v1", kind: "Deployment", metadata, spec: deployment }),
    JSON.stringify({ apiVersion: "v1", kind: "Service", metadata, spec: service }),
  );
}
