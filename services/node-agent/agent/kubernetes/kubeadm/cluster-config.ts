// The configuration that kubeadm keeps in the cluster, and from which every join and upgrade works.
import { deepEqual } from "fast-equals";
import type { NodeOperation } from "../../../../../libs/api/index.js";
import type { ClusterDescription } from "../../../../../libs/model/kubernetes/description.js";
import { withoutV } from "../../../../../libs/model/kubernetes/versions.js";
import { type ApiServer, SYSTEM_OBJECTS } from "../clients/api-server.js";
import { apiServerAt } from "../clients/places.js";
import type { Step, StepContext } from "../step.js";
import { runKubeadm } from "./kubeadm.js";
import { asFile, type Document, isMap, KubeadmConfig, partOf } from "./kubeadm-config.js";

const KUBEADM_CONFIG = `${SYSTEM_OBJECTS}/configmaps/kubeadm-config`;
export const KUBE_PROXY = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy";

/** One entry of a ConfigMap in kube-system, read as YAML. */
export async function readSetting(
  api: ApiServer,
  [name, key]: readonly [configMap: string, key: string],
  signal: AbortSignal,
): Promise<Document | undefined> {
  const map = await api.ifThere<{ data?: Record<string, string> }>(`${SYSTEM_OBJECTS}/configmaps/${name}`, { signal });
  const parsed: unknown = (await import("yaml")).parse(map?.data?.[key] ?? "");
  return isMap(parsed) ? parsed : undefined;
}

export async function readClusterConfig(api: ApiServer, signal: AbortSignal): Promise<Document> {
  const stored = await readSetting(api, ["kubeadm-config", "ClusterConfiguration"], signal);
  if (stored === undefined) throw new Error("the ConfigMap kube-system/kubeadm-config is missing; put it back");
  return stored;
}

export const versionIn = (stored: Document): string => withoutV(String(stored.kubernetesVersion));

/** Stores an operation's settings. Without `version`, the cluster's stays. */
export async function publishClusterConfig(
  api: ApiServer,
  operation: NodeOperation,
  signal: AbortSignal,
  version?: string,
): Promise<void> {
  const stored = await readClusterConfig(api, signal);
  const wanted = new KubeadmConfig({ ...operation, version: version ?? versionIn(stored) }).cluster(stored);
  const text = (await import("yaml")).stringify(wanted, { version: "1.1" });
  await api.patch(KUBEADM_CONFIG, { data: { ClusterConfiguration: text } }, signal);
}

export const describe: Step = async ({ places, signal }) => {
  const api = await apiServerAt(places);
  const hasKubeProxy = (await api.ifThere(KUBE_PROXY, { signal })) !== undefined;
  const config = await readClusterConfig(api, signal);
  return JSON.stringify({ ownServer: api.url, hasKubeProxy, config } satisfies ClusterDescription);
};

/** `base` with what `before` had set taken out, and with `after` laid over it. */
export function withSettings(base: Document, before: Document, after: Document): Document {
  const names = new Set([...Object.keys(base), ...Object.keys(after)]);
  return Object.fromEntries(
    [...names].flatMap((name) => {
      const given = after[name] ?? before[name];
      if (isMap(given)) return [[name, withSettings(partOf(base, name), partOf(before, name), partOf(after, name))]];
      return given === undefined ? [[name, base[name]]] : name in after ? [[name, after[name]]] : [];
    }),
  );
}

export async function refreshCoreDns(context: StepContext, api: ApiServer, cluster: Document): Promise<void> {
  const { operation, signal } = context;
  if (!(await api.ifThere("/apis/apps/v1/namespaces/kube-system/deployments/coredns", { signal }))) return;
  const config = asFile(new KubeadmConfig(operation).init(), cluster);
  await runKubeadm(context, { args: ["init", "phase", "addon", "coredns"], config });
}

/** Keeps the settings that the cluster has, but for those which the operation changes. */
export async function refreshKubeProxy(context: StepContext, api: ApiServer, cluster: Document): Promise<void> {
  const { operation, signal } = context;
  const writer = new KubeadmConfig(operation);
  const read = (): Promise<Document | undefined> => readSetting(api, ["kube-proxy", "config.conf"], signal);
  const stored = await read();
  const { previousBootstrap, bootstrap } = operation;
  const wanted =
    stored && writer.kubeProxy(withSettings(stored, previousBootstrap?.kubeProxy ?? {}, bootstrap?.kubeProxy ?? {}));
  if (wanted === undefined) return;
  await runKubeadm(context, {
    args: ["init", "phase", "addon", "kube-proxy"],
    config: asFile(writer.init(), cluster, wanted),
  });
  if (deepEqual(await read(), stored)) return;
  // Its pods read their settings only when they start.
  const annotations = { "kubectl.kubernetes.io/restartedAt": new Date().toISOString() };
  const template = { metadata: { annotations } };
  await api.patch(KUBE_PROXY, { spec: { template } }, signal);
}

/** What kubeadm's own upgrade does last, for a control plane that was upgraded by replacing its machines. */
export const refreshAddons: Step = async (given) => {
  const api = await apiServerAt(given.places);
  const context = {
    ...given,
    operation: { ...given.operation, address: new URL(api.url).hostname.replace(/[[\]]/g, "") },
  };
  const cluster = await readClusterConfig(api, given.signal);
  await refreshCoreDns(context, api, cluster);
  await refreshKubeProxy(context, api, cluster);
};
