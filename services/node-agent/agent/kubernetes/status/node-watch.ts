import { deepEqual } from "fast-equals";
import { ConditionStatus, type NodeStatus } from "../../../../../libs/api/index.js";
import { compareText } from "../../../../../libs/base/order.js";
import { UNINITIALIZED_TAINT } from "../../../../../libs/model/kubernetes/cloud-controller.js";
import { withoutV } from "../../../../../libs/model/kubernetes/versions.js";
import type { NodeObject } from "../clients/api-objects.js";
import type { ApiServer } from "../clients/api-server.js";

type NodeList = Readonly<{ items: NodeObject[]; metadata: Readonly<{ resourceVersion: string }> }>;

const NODES = "/api/v1/nodes";
const STATUSES: Readonly<Record<string, ConditionStatus>> = {
  True: ConditionStatus.TRUE,
  False: ConditionStatus.FALSE,
};

function statusOf(node: NodeObject): NodeStatus {
  const { nodeInfo, addresses = [], conditions = [] } = node.status ?? {};
  return {
    name: node.metadata.name,
    version: withoutV(nodeInfo?.kubeletVersion ?? ""),
    runtime: nodeInfo?.containerRuntimeVersion ?? "",
    addresses: addresses.flatMap(({ type, address }) => (type === "InternalIP" ? address : [])),
    podNetworks: node.spec.podCIDRs ?? [],
    uninitialized: node.spec.taints?.some(({ key }) => key === UNINITIALIZED_TAINT) || undefined,
    conditions: conditions.map(({ type, status, reason = "", message = "", lastTransitionTime }) => {
      // The texts of healthy conditions are left out, as they would make up most of a large cluster's view.
      const isHealthy = status === (type === "Ready" ? "True" : "False");
      return {
        reason: isHealthy ? "" : reason,
        message: isHealthy ? "" : message,
        type,
        status: STATUSES[status] ?? ConditionStatus.UNKNOWN,
        since: lastTransitionTime ? new Date(lastTransitionTime) : undefined,
      };
    }),
  };
}

/** A cache of a cluster's Nodes, which lists them once and then watches them. */
export class NodeWatch {
  readonly #onChange: () => void;
  #nodes: Map<string, NodeStatus> | undefined;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  /** Resolves to the Nodes, sorted by name. If this call starts a watch, `signal` ends it. */
  async nodes(api: ApiServer, signal: AbortSignal): Promise<NodeStatus[]> {
    const nodes = this.#nodes ?? (await this.#start(api, signal));
    return [...nodes.values()].sort((a, b) => compareText(a.name, b.name));
  }

  async #start(api: ApiServer, signal: AbortSignal): Promise<Map<string, NodeStatus>> {
    const { items, metadata } = await api.require<NodeList>(NODES, { signal });
    const nodes = new Map(items.map((node) => [node.metadata.name, statusOf(node)]));
    // However the watch ends, the next call lists the Nodes again.
    const forget = (): void => {
      this.#nodes = undefined;
      this.#onChange();
    };
    this.#nodes = nodes;
    this.#follow(nodes, api.watch<NodeObject>(NODES, metadata.resourceVersion, signal)).then(forget, forget);
    return nodes;
  }

  async #follow(
    nodes: Map<string, NodeStatus>,
    events: AsyncIterable<Readonly<{ type: string; object: NodeObject }>>,
  ): Promise<void> {
    for await (const { type, object } of events) {
      if (type === "ERROR") return;
      const { name } = object.metadata;
      const status = type === "DELETED" ? undefined : statusOf(object);
      if (deepEqual(status, nodes.get(name))) continue;
      if (status) nodes.set(name, status);
      else nodes.delete(name);
      this.#onChange();
    }
  }
}
