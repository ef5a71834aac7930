import { Bootstrap, Component, type NodeOperation } from "../../../libs/api/index.js";
import { CONTROL_PLANE, WORKER } from "../../../libs/api/labels.js";
import { formatAddress } from "../../../libs/base/address.js";
import { sortedEntries } from "../../../libs/base/order.js";
import { minorOf } from "../../../libs/kubernetes/versions.js";

/** What a node of the control plane hands to one that joins. `certificateKey` is only for another such node. */
export type Invitation = Readonly<{ token: string; caCertHash: string; certificateKey?: string }>;

const CONTROL_PLANE_TAINT = { key: "node-role.kubernetes.io/control-plane", effect: "NoSchedule" };

/** Writes the documents in the API version that a kubeadm reads. JSON is YAML, and keeps users' text as text. */
class Writer {
  readonly #operation: NodeOperation;
  readonly #bootstrap: Bootstrap;
  readonly #isBeta4: boolean;

  constructor(operation: NodeOperation) {
    if (minorOf(operation.version) < minorOf("1.22.0"))
      throw new Error(`kubeadm ${operation.version} is too old; use 1.22 or later`);
    this.#operation = operation;
    this.#bootstrap = operation.bootstrap ?? Bootstrap.create();
    this.#isBeta4 = minorOf(operation.version) >= minorOf("1.31.0");
  }

  get endpoint(): string {
    const { address = "", port = 6443 } = this.#operation.endpoint ?? {};
    return formatAddress({ host: address, port });
  }

  get localAPIEndpoint(): object {
    return { advertiseAddress: this.#operation.address, bindPort: 6443 };
  }

  document(kind: string, fields: object): string {
    const withoutEmptyText = (_: string, value: unknown): unknown => (value === "" ? undefined : value);
    return JSON.stringify(
      { apiVersion: `kubeadm.k8s.io/${this.#isBeta4 ? "v1beta4" : "v1beta3"}`, kind, ...fields },
      function (key, value) {
        // A flag may well be empty.
        return key === "value" || this instanceof Flags ? value : withoutEmptyText(key, value);
      },
      2,
    );
  }

  flags(args: Readonly<Record<string, string>>): object {
    return this.#isBeta4
      ? sortedEntries(args).map(([name, value]) => ({ name, value }))
      : Object.assign(new Flags(), args);
  }

  nodeRegistration(): object {
    const { node, address, roles } = this.#operation;
    const { kubeletExtraArgs, nodeLabels, taints } = this.#bootstrap;
    const labels = [kubeletExtraArgs["node-labels"], ...sortedEntries(nodeLabels).map((pair) => pair.join("="))]
      .filter(Boolean)
      .join(",");
    return {
      name: node,
      criSocket: "unix:///run/containerd/containerd.sock",
      kubeletExtraArgs: this.flags({
        "node-ip": address,
        ...kubeletExtraArgs,
        ...(labels && { "node-labels": labels }),
      }),
      // An empty list is what keeps kubeadm from adding its own taint.
      taints: [...(roles.includes(WORKER) ? [] : [CONTROL_PLANE_TAINT]), ...taints],
    };
  }

  cluster(): object {
    const { clusterName, version, network } = this.#operation;
    const {
      imageRepository,
      featureGates,
      apiServer,
      controllerManager,
      scheduler,
      etcd = Component.create(),
      dns = Component.create(),
    } = this.#bootstrap;
    const component = ({ extraArgs, extraVolumes }: Component = Component.create()): object => ({
      extraArgs: this.flags(extraArgs),
      extraVolumes,
    });
    const image = ({ imageRepository, imageTag }: Component): object => ({ imageRepository, imageTag });
    return {
      ...{
        clusterName,
        imageRepository,
        featureGates,
        kubernetesVersion: `v${version}`,
        controlPlaneEndpoint: this.endpoint,
      },
      networking: {
        podSubnet: network?.pods.join(","),
        serviceSubnet: network?.services.join(","),
        dnsDomain: network?.serviceDomain,
      },
      apiServer: { ...component(apiServer), certSANs: apiServer?.certSans },
      controllerManager: component(controllerManager),
      scheduler: component(scheduler),
      etcd: { local: { ...image(etcd), extraArgs: this.flags(etcd.extraArgs) } },
      dns: image(dns),
    };
  }
}

class Flags {}

export function initConfig(operation: NodeOperation): string {
  const writer = new Writer(operation);
  const init = writer.document("InitConfiguration", {
    localAPIEndpoint: writer.localAPIEndpoint,
    nodeRegistration: writer.nodeRegistration(),
  });
  return `${init}\n---\n${writer.document("ClusterConfiguration", writer.cluster())}\n`;
}

export function joinConfig(operation: NodeOperation, { token, caCertHash, certificateKey }: Invitation): string {
  const writer = new Writer(operation);
  const fields = {
    discovery: { bootstrapToken: { apiServerEndpoint: writer.endpoint, token, caCertHashes: [caCertHash] } },
    nodeRegistration: writer.nodeRegistration(),
    controlPlane: operation.roles.includes(CONTROL_PLANE)
      ? { localAPIEndpoint: writer.localAPIEndpoint, certificateKey }
      : undefined,
  };
  return `${writer.document("JoinConfiguration", fields)}\n`;
}
