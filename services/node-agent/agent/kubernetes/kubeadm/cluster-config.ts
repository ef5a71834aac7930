// Reads and writes the configuration that kubeadm keeps in the cluster, from which every join and upgrade works.
import { deepEqual } from "fast-equals";
import type { NodeOperation } from "../../../../../libs/api/index.js";
import type { ClusterDescription } from "../../../../../libs/model/kubernetes/description.js";
import { withoutV } from "../../../../../libs/model/kubernetes/versions.js";
import { type ApiServer, SYSTEM_OBJECTS } from "../clients/api-server.js";
import { apiServerAt } from "../clients/places.js";
import type { NodeStep, StepContext } from "../step.js";
import { runKubeadm } from "./kubeadm.js";
import { asFile, type Document, isMap, KubeadmConfig, partOf } from "./kubeadm-config.js";

const KUBEADM_CONFIG = `${SYSTEM_OBJECTS}/configmaps/kubeadm-config`;
export const KUBE_PROXY = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy";

/** Reads one entry of a ConfigMap in kube-system as YAML. Resolves to undefined if it is missing or is not a map. */
export async function readSetting(
  api: ApiServer,
  [name, key]: readonly [configMap: string, key: string],
  signal: AbortSignal,
): Promise<Document | undefined> {
  const map = await api.ifThere<{ data?: Record<string, string> }>(`${SYSTEM_OBJECTS}/configmaps/${name}`, { signal });
  const { parse } = await import("yaml");
  const parsed: unknown = parse(map?.data?.[key] ?? "");
  return isMap(parsed) ? parsed : undefined;
}

export async function readClusterConfig(api: ApiServer, signal: AbortSignal): Promise<Document> {
  const stored = await readSetting(api, ["kubeadm-config", "ClusterConfiguration"], signal);
  if (stored === undefined) throw new Error("the ConfigMap kube-system/kubeadm-config is missing; put it back");
  return stored;
}

export const versionIn = (stored: Document): string => withoutV(String(stored.kubernetesVersion));

/** Stores an operation's settings in the cluster. Without `version`, the stored version stays as it is. */
export async function publishClusterConfig(
  api: ApiServer,
  operation: NodeOperation,
  signal: AbortSignal,
  version?: string,
): Promise<void> {
  const stored = await readClusterConfig(api, signal);
  const wanted = new KubeadmConfig({ ...operation, version: version ?? versionIn(stored) }).cluster(stored);
  const { stringify } = await import("yaml");
  const text = stringify(wanted, { version: "1.1" });
  await api.patch(KUBEADM_CONFIG, { data: { ClusterConfiguration: text } }, signal);
}

/** Reads the cluster's configuration. The output is a `ClusterDescription` as JSON. */
export const describe: NodeStep = async ({ places, signal }) => {
  const api = await apiServerAt(places);
  const hasKubeProxy = (await api.ifThere(KUBE_PROXY, { signal })) !== undefined;
  const config = await readClusterConfig(api, signal);
  return JSON.stringify({ ownServer: api.url, hasKubeProxy, config } satisfies ClusterDescription);
};

/** Returns `base` without the settings that `before` had made, and with those of `after` laid over it. */
export function withSettings(base: Document, before: Document, after: Document): Document {
  const entries: [string, unknown][] = [];
  for (const name of new Set([...Object.keys(base), ...Object.keys(after)])) {
    const declared = after[name] ?? before[name];
    if (isMap(declared)) {
      entries.push([name, withSettings(partOf(base, name), partOf(before, name), partOf(after, name))]);
    } else if (declared === undefined) {
      entries.push([name, base[name]]);
    } else if (name in after) {
      entries.push([name, after[name]]);
    }
  }
  return Object.fromEntries(entries);
}

/** Has kubeadm deploy CoreDNS again, unless the cluster runs without it. */
export async function refreshCoreDns(context: StepContext, api: ApiServer, cluster: Document): Promise<void> {
  const { operation, signal } = context;
  if (!(await api.ifThere("/apis/apps/v1/namespaces/kube-system/deployments/coredns", { signal }))) return;
  const config = asFile(new KubeadmConfig(operation).init(), cluster);
  await runKubeadm(context, { args: ["init", "phase", "addon", "coredns"], config });
}

/**
 * Has kubeadm deploy kube-proxy again. It keeps the cluster's settings, except for those that the operation changes.
 */
export async function refreshKubeProxy(context: StepContext, api: ApiServer, cluster: Document): Promise<void> {
  const { operation, signal } = context;
  const writer = new KubeadmConfig(operation);
  const read = (): Promise<Document | undefined> => readSetting(api, ["kube-proxy", "config.conf"], signal);
  const stored = await read();
  if (stored === undefined) return;

  const { previousBootstrap, bootstrap } = operation;
  const wanted = writer.kubeProxy(withSettings(stored, previousBootstrap?.kubeProxy ?? {}, bootstrap?.kubeProxy ?? {}));
  if (wanted === undefined) return;
  await runKubeadm(context, {
    args: ["init", "phase", "addon", "kube-proxy"],
    config: asFile(writer.init(), cluster, wanted),
  });
  if (deepEqual(await read(), stored)) return;

  // kube-proxy reads its settings only when it starts, so its pods are restarted.
  const annotations = { "kubectl.kubernetes.io/restartedAt": new Date().toISOString() };
  const template = { metadata: { annotations } };
  await api.patch(KUBE_PROXY, { spec: { template } }, signal);
}

/** Does the last part of kubeadm's own upgrade, for a control plane that was upgraded by replacing its machines. */
export const refreshAddons: NodeStep = async (given) => {
  const api = await apiServerAt(given.places);
  // The URL of an IPv6 address has brackets, which kubeadm does not take.
  const address = new URL(api.url).hostname.replace(/[[\]]/g, "");
  const context = { ...given, operation: { ...given.operation, address } };
  const cluster = await readClusterConfig(api, given.signal);
  await refreshCoreDns(context, api, cluster);
  await refreshKubeProxy(context, api, cluster);
};
