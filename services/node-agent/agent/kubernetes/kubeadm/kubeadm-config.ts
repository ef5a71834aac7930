// The documents that kubeadm reads. JSON is YAML, and keeps users' text as text.
import { Bootstrap, Component, type NodeOperation } from "../../../../../libs/api/index.js";
import { CONTROL_PLANE } from "../../../../../libs/api/labels.js";
import { durationMs } from "../../../../../libs/api/units.js";
import { formatAddress } from "../../../../../libs/base/address.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import { apiPortOf } from "../../../../../libs/model/kubernetes/endpoint.js";
import { taintsOf } from "../../../../../libs/model/kubernetes/taints.js";
import { minorOf } from "../../../../../libs/model/kubernetes/versions.js";

export type Document = Record<string, unknown>;

export const CRI_SOCKET = "unix:///run/containerd/containerd.sock";
/** kubeadm has the kubelet's own settings changed by the patches in this folder. */
export const PATCHES = "/etc/kubernetes/oakum-patches";

export const isMap = (value: unknown): value is Document =>
  typeof value === "object" && value !== null && !Array.isArray(value);
export const partOf = (document: Document | undefined, name: string): Document =>
  isMap(document?.[name]) ? document[name] : {};
export const asFile = (...documents: (Document | undefined)[]): string =>
  `${documents.flatMap((document) => JSON.stringify(document, undefined, 2) ?? []).join("\n---\n")}\n`;

export function endpointOf({ endpoint }: NodeOperation): string {
  return formatAddress({ host: endpoint?.address ?? "", port: endpoint?.port || 6443 });
}

export function kubeletFlags(
  { address, addresses }: NodeOperation,
  { kubeletExtraArgs, nodeLabels }: Bootstrap,
): Record<string, string> {
  // A kubelet refuses to start with most of Kubernetes' own labels. The control plane sets those.
  const allowed = sortedEntries(nodeLabels).filter(([key]) => !/(^|\.)(kubernetes|k8s)\.io\//.test(key));
  const labels = [kubeletExtraArgs["node-labels"], ...allowed.map((pair) => pair.join("="))].filter(Boolean).join(",");
  return { "node-ip": addresses.join(",") || address, ...kubeletExtraArgs, ...(labels && { "node-labels": labels }) };
}

/** Writes in the API version that the kubeadm of an operation reads. */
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

  /** `excused` are preflight checks to let pass, besides those of the class. */
  init(excused: readonly string[] = []): Document {
    return this.#document("InitConfiguration", {
      ...this.#ofNode(excused),
      localAPIEndpoint: this.#localEndpoint(),
      // kubeadm always makes one. Each node gets its own instead.
      bootstrapTokens: [{ ttl: "1s" }],
      skipPhases: this.#operation.network?.kubeProxy === false ? ["addon/kube-proxy"] : undefined,
    });
  }

  join(kubeConfigPath: string, token: string, skipPhases: readonly string[] = []): Document {
    const timeout = this.isBeta4 ? undefined : this.#timeouts().discovery;
    return this.#document("JoinConfiguration", {
      ...this.#ofNode([]),
      discovery: { file: { kubeConfigPath }, tlsBootstrapToken: token, timeout },
      controlPlane: this.#operation.roles.includes(CONTROL_PLANE)
        ? { localAPIEndpoint: this.#localEndpoint() }
        : undefined,
      skipPhases,
    });
  }

  /** Only from `v1beta4`. */
  upgrade(): Document {
    const common = { ignorePreflightErrors: this.#bootstrap.ignorePreflightErrors, patches: { directory: PATCHES } };
    return this.#document("UpgradeConfiguration", { apply: common, node: common, timeouts: this.#timeouts() });
  }

  /** What a class cannot say stays as it is in `stored`, which matters to a cluster that oakum did not build. */
  cluster(stored: Document = {}): Document {
    const { clusterName, version, network } = this.#operation;
    const { imageRepository, featureGates, apiServer, etcd, dns, certificateValidity } = this.#bootstrap;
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
        certSANs: apiServer?.certSans,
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

  /** Undefined where there is no kube-proxy. */
  kubeProxy(settings: Document = this.#bootstrap.kubeProxy): Document | undefined {
    if (this.#operation.network?.kubeProxy === false) return undefined;
    return { ...settings, apiVersion: "kubeproxy.config.k8s.io/v1alpha1", kind: "KubeProxyConfiguration" };
  }

  #document(kind: string, fields: Document): Document {
    return { ...fields, apiVersion: `kubeadm.k8s.io/${this.isBeta4 ? "v1beta4" : "v1beta3"}`, kind };
  }

  #flags(args: Readonly<Record<string, string>>): object {
    return this.isBeta4 ? sortedEntries(args).map(([name, value]) => ({ name, value })) : args;
  }

  #timeouts(): Record<string, string> {
    const given = Object.entries(this.#bootstrap.timeouts);
    return Object.fromEntries(given.map(([name, duration]) => [name, `${durationMs(duration)}ms`]));
  }

  #localEndpoint(): Document {
    return { advertiseAddress: this.#operation.address, bindPort: apiPortOf(this.#operation.endpoint) };
  }

  #ofNode(excused: readonly string[]): Document {
    const { node, roles } = this.#operation;
    const { taints, ignorePreflightErrors: ignored } = this.#bootstrap;
    const nodeRegistration = {
      name: node,
      criSocket: CRI_SOCKET,
      kubeletExtraArgs: this.#flags(kubeletFlags(this.#operation, this.#bootstrap)),
      // An empty list is what keeps kubeadm from adding its own taint.
      taints: taintsOf(roles, taints),
      // kubeadm refuses `all` beside another name.
      ignorePreflightErrors: ignored.includes("all") ? ["all"] : [...ignored, ...excused],
    };
    return { nodeRegistration, patches: { directory: PATCHES }, timeouts: this.isBeta4 ? this.#timeouts() : undefined };
  }
}
