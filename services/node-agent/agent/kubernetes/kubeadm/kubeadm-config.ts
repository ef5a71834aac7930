// Builds the configuration documents that kubeadm reads. They are written as JSON, which is valid YAML and keeps a
// user's strings from being read as other types.
import { Bootstrap, Component, type NodeOperation } from "../../../../../libs/api/index.js";
import { CONTROL_PLANE } from "../../../../../libs/api/labels.js";
import { durationMs } from "../../../../../libs/api/units.js";
import { formatAddress } from "../../../../../libs/base/address.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import { apiPortOf, isBalancedByNodes, NODE_BALANCER } from "../../../../../libs/model/kubernetes/endpoint.js";
import { taintsOf } from "../../../../../libs/model/kubernetes/taints.js";
import { minorOf } from "../../../../../libs/model/kubernetes/versions.js";

export type Document = Record<string, unknown>;

export const CRI_SOCKET = "unix:///run/containerd/containerd.sock";
/** The folder of the patches through which kubeadm applies a class's kubelet settings. */
export const PATCHES = "/etc/kubernetes/oakum-patches";
const DEFAULT_API_PORT = 6443;

export const isMap = (value: unknown): value is Document =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Returns the map under `name`, or an empty map if there is none. */
export const partOf = (document: Document | undefined, name: string): Document =>
  isMap(document?.[name]) ? document[name] : {};

/** Joins documents into one YAML stream, leaving out those that are undefined. */
export function asFile(...documents: (Document | undefined)[]): string {
  const present = documents.filter((document) => document !== undefined);
  return `${present.map((document) => JSON.stringify(document, undefined, 2)).join("\n---\n")}\n`;
}

/** Returns where a node reaches the cluster's API, as `HOST:PORT`. */
export function endpointOf({ endpoint }: NodeOperation): string {
  if (isBalancedByNodes(endpoint)) return formatAddress(NODE_BALANCER);
  return formatAddress({ host: endpoint?.address ?? "", port: endpoint?.port || DEFAULT_API_PORT });
}

/** Returns the kubelet's flags by name, without the leading dashes. */
export function kubeletFlags(
  { address, addresses, providerId }: NodeOperation,
  { kubeletExtraArgs, nodeLabels }: Bootstrap,
): Record<string, string> {
  // A kubelet refuses to start with most of Kubernetes' own labels, so the control plane sets those instead.
  const allowed = sortedEntries(nodeLabels).filter(([key]) => !/(^|\.)(kubernetes|k8s)\.io\//.test(key));
  const labels = [kubeletExtraArgs["node-labels"], ...allowed.map((pair) => pair.join("="))].filter(Boolean).join(",");
  const flags: Record<string, string> = { "node-ip": addresses.join(",") || address, ...kubeletExtraArgs };
  if (providerId) flags["provider-id"] ??= providerId;
  if (labels !== "") flags["node-labels"] = labels;
  return flags;
}

/** Builds kubeadm's documents for one operation, in the API version that the operation's kubeadm reads. */
export class KubeadmConfig {
  readonly isBeta4: boolean;
  readonly #operation: NodeOperation;
  readonly #bootstrap: Bootstrap;

  constructor(operation: NodeOperation) {
    if (minorOf(operation.version) < minorOf("1.22.0"))
      throw new Error(`kubeadm ${operation.version} is too old; use 1.22 or later`);
    this.#operation = operation;
    this.#bootstrap = operation.bootstrap ?? Bootstrap.create();
    this.isBeta4 = minorOf(operation.version) >= minorOf("1.31.0");
  }

  /** `excused` names preflight checks whose failure is ignored, in addition to those that the class ignores. */
  init(alsoIgnored: readonly string[] = []): Document {
    return this.#document("InitConfiguration", {
      ...this.#nodeSettings(alsoIgnored),
      localAPIEndpoint: this.#localEndpoint(),
      // kubeadm always creates a token. This one expires at once, because each node gets its own.
      bootstrapTokens: [{ ttl: "1s" }],
      skipPhases: this.#operation.network?.kubeProxy === false ? ["addon/kube-proxy"] : undefined,
    });
  }

  join(kubeConfigPath: string, token: string, skipPhases: readonly string[] = []): Document {
    const timeout = this.isBeta4 ? undefined : this.#timeouts().discovery;
    return this.#document("JoinConfiguration", {
      ...this.#nodeSettings([]),
      discovery: { file: { kubeConfigPath }, tlsBootstrapToken: token, timeout },
      controlPlane: this.#operation.roles.includes(CONTROL_PLANE)
        ? { localAPIEndpoint: this.#localEndpoint() }
        : undefined,
      skipPhases,
    });
  }

  /** Only a kubeadm that reads `v1beta4` takes this document. */
  upgrade(): Document {
    const common = { ignorePreflightErrors: this.#bootstrap.ignorePreflightErrors, patches: { directory: PATCHES } };
    return this.#document("UpgradeConfiguration", { apply: common, node: common, timeouts: this.#timeouts() });
  }

  /** Settings that a class cannot express stay as they are in `stored`, which matters to an adopted cluster. */
  cluster(stored: Document = {}): Document {
    const { clusterName, version, network } = this.#operation;
    const { imageRepository, featureGates, etcd, dns, certificateValidity } = this.#bootstrap;
    const component = (name: "apiServer" | "controllerManager" | "scheduler"): Document => {
      const { extraArgs, extraVolumes } = this.#bootstrap[name] ?? Component.create();
      const volumes = extraVolumes.map((volume) => ({ ...volume, pathType: volume.pathType || undefined }));
      return { ...partOf(stored, name), extraArgs: this.#flags(extraArgs), extraVolumes: volumes };
    };
    const image = (of: Component | undefined): Document => ({
      imageRepository: of?.imageRepository || undefined,
      imageTag: of?.imageTag || undefined,
    });
    const networking = {
      podSubnet: network?.pods.join(",") || undefined,
      serviceSubnet: network?.services.join(",") || undefined,
      dnsDomain: network?.serviceDomain || undefined,
    };
    const validity = this.isBeta4 && certificateValidity ? `${durationMs(certificateValidity)}ms` : undefined;
    return this.#document("ClusterConfiguration", {
      clusterName,
      networking,
      controlPlaneEndpoint: endpointOf(this.#operation),
      proxy: this.isBeta4 && network?.kubeProxy === false ? { disabled: true } : undefined,
      ...stored,
      kubernetesVersion: `v${version}`,
      imageRepository: imageRepository || undefined,
      featureGates,
      certificateValidityPeriod: validity,
      apiServer: {
        ...component("apiServer"),
        certSANs: this.#furtherNames(),
        timeoutForControlPlane: this.isBeta4 ? undefined : this.#timeouts().controlPlaneComponentHealthCheck,
      },
      controllerManager: component("controllerManager"),
      scheduler: component("scheduler"),
      etcd: {
        local: {
          ...partOf(partOf(stored, "etcd"), "local"),
          ...image(etcd),
          extraArgs: this.#flags(etcd?.extraArgs ?? {}),
        },
      },
      dns: { ...partOf(stored, "dns"), ...image(dns) },
    });
  }

  /** Returns undefined for a cluster that runs without kube-proxy. */
  kubeProxy(settings: Document = this.#bootstrap.kubeProxy): Document | undefined {
    if (this.#operation.network?.kubeProxy === false) return undefined;
    return { ...settings, apiVersion: "kubeproxy.config.k8s.io/v1alpha1", kind: "KubeProxyConfiguration" };
  }

  #document(kind: string, fields: Document): Document {
    return { ...fields, apiVersion: `kubeadm.k8s.io/${this.isBeta4 ? "v1beta4" : "v1beta3"}`, kind };
  }

  /** `v1beta4` takes flags as a list, and `v1beta3` as a map. */
  #flags(args: Readonly<Record<string, string>>): object {
    return this.isBeta4 ? sortedEntries(args).map(([name, value]) => ({ name, value })) : args;
  }

  #timeouts(): Record<string, string> {
    const given = Object.entries(this.#bootstrap.timeouts);
    return Object.fromEntries(given.map(([name, duration]) => [name, `${durationMs(duration)}ms`]));
  }

  /** kubeadm puts only the address that nodes use into the API's certificate, and clients outside may have another. */
  #furtherNames(): string[] | undefined {
    const { endpoint } = this.#operation;
    const names = this.#bootstrap.apiServer?.certSans;
    return isBalancedByNodes(endpoint) && endpoint?.address ? [...(names ?? []), endpoint.address] : names;
  }

  #localEndpoint(): Document {
    return { advertiseAddress: this.#operation.address, bindPort: apiPortOf(this.#operation.endpoint) };
  }

  #nodeSettings(alsoIgnored: readonly string[]): Document {
    const { node, roles } = this.#operation;
    const { taints, ignorePreflightErrors: ignored } = this.#bootstrap;
    const nodeRegistration = {
      name: node,
      criSocket: CRI_SOCKET,
      kubeletExtraArgs: this.#flags(kubeletFlags(this.#operation, this.#bootstrap)),
      // An empty list is what keeps kubeadm from adding its own taint.
      taints: taintsOf(roles, taints),
      // kubeadm refuses `all` beside another name.
      ignorePreflightErrors: ignored.includes("all") ? ["all"] : [...ignored, ...alsoIgnored],
    };
    return { nodeRegistration, patches: { directory: PATCHES }, timeouts: this.isBeta4 ? this.#timeouts() : undefined };
  }
}
