import { documents } from "../support/manifests.js";

export const POD_NETWORK = "10.244.0.0/16";
export const WEB_SERVICE_ADDRESS = "10.96.0.80";

/** A container has neither a kernel's configuration nor cgroups of its own for kubeadm to look at. */
export const IGNORED_CHECKS = ["SystemVerification"];
/** The connection table is the whole machine's. */
export const KUBE_PROXY = { conntrack: { maxPerCore: 0, tcpEstablishedTimeout: "0s", tcpCloseWaitTimeout: "0s" } };

const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** Objects are merged, and anything else is replaced. */
export function merged(base, over = {}) {
  const pairs = Object.entries(over).map(([key, value]) => [
    key,
    isObject(value) && isObject(base[key]) ? merged(base[key], value) : value,
  ]);
  return { ...base, ...Object.fromEntries(pairs) };
}

/**
 * A ClusterClass and a Cluster, both called `name`, with the deployment `work`. `controlPlane` and `worker` are merged
 * into the class's groups, `classSpec` into the class, and `spec` into the cluster.
 */
export function clusterManifest({
  name = "prod",
  controlPlanes = 1,
  workers = 0,
  version = "1.32.3",
  provider = "lab",
  address,
  ...more
}) {
  const group = { machine: { provider }, bootstrap: { ignorePreflightErrors: IGNORED_CHECKS } };
  const classSpec = {
    provisioner: "kubeadm",
    controlPlane: merged(merged(group, { bootstrap: { kubeProxy: KUBE_PROXY } }), more.controlPlane),
    workers: { deployments: [merged({ name: "general", ...group }, more.worker)] },
  };
  const spec = {
    ...{ class: name, classRevision: "latest", version, endpoint: { address }, network: { pods: [POD_NETWORK] } },
    controlPlane: { replicas: controlPlanes },
    workers: { deployments: [{ name: "work", class: "general", replicas: workers }] },
  };
  const document = (kind, spec) => JSON.stringify({ apiVersion: "oakum/v1", kind, metadata: { name }, spec });
  return documents(
    document("ClusterClass", merged(classSpec, more.classSpec)),
    document("Cluster", merged(spec, more.spec)),
  );
}

/** The Deployment and the Service `web`, spread over all nodes. Each pod answers with its name. */
export function webManifest(replicas = 2, { nodePort, podSpec } = {}) {
  const [metadata, labels] = [{ name: "web" }, { app: "web" }];
  const readinessProbe = { httpGet: { path: "/", port: 8080 } };
  const spread = { maxSkew: 1, topologyKey: "kubernetes.io/hostname", whenUnsatisfiable: "ScheduleAnyway" };
  const pod = {
    containers: [{ name: "web", image: "example.com/web:1", ports: [{ containerPort: 8080 }], readinessProbe }],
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
