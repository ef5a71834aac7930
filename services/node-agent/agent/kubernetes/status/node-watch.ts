import { deepEqual } from "fast-equals";
import { ConditionStatus, type NodeStatus } from "../../../../../libs/api/index.js";
import { compareText } from "../../../../../libs/base/order.js";
import { withoutV } from "../../../../../libs/model/kubernetes/versions.js";
import type { ApiServer } from "../clients/api-server.js";

type Node = Readonly<{
  metadata: Readonly<{ name: string }>;
  spec: Readonly<{ podCIDRs?: string[] }>;
  status?: Readonly<{
    nodeInfo?: Readonly<{ kubeletVersion: string; containerRuntimeVersion: string }>;
    addresses?: { type: string; address: string }[];
    conditions?: { type: string; status: string; reason?: string; message?: string; lastTransitionTime?: string }[];
  }>;
}>;

const NODES = "/api/v1/nodes";
const STATUSES: Readonly<Record<string, ConditionStatus>> = {
  True: ConditionStatus.TRUE,
  False: ConditionStatus.FALSE,
};

function statusOf({
  metadata: { name },
  spec,
  status: { nodeInfo, addresses = [], conditions = [] } = {},
}: Node): NodeStatus {
  return {
    name,
    version: withoutV(nodeInfo?.kubeletVersion ?? ""),
    runtime: nodeInfo?.containerRuntimeVersion ?? "",
    addresses: addresses.flatMap(({ type, address }) => (type === "InternalIP" ? address : [])),
    podNetworks: spec.podCIDRs ?? [],
    conditions: conditions.map(({ type, status, reason = "", message = "", lastTransitionTime }) => {
      // The view of a large cluster would mostly be the words of what is well.
      const isWell = status === (type === "Ready" ? "True" : "False");
      return {
        ...(isWell ? { reason: "", message: "" } : { reason, message }),
        type,
        status: STATUSES[status] ?? ConditionStatus.UNKNOWN,
        since: lastTransitionTime ? new Date(lastTransitionTime) : undefined,
      };
    }),
  };
}

/** A cluster's Nodes: listed once, and then followed. */
export class NodeWatch {
  readonly #onChange: () => void;
  #nodes: Map<string, NodeStatus> | undefined;

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  /** `signal` ends the watch that this may start. */
  async nodes(api: ApiServer, signal: AbortSignal): Promise<NodeStatus[]> {
    const nodes = this.#nodes ?? (await this.#start(api, signal));
    return [...nodes.values()].sort((a, b) => compareText(a.name, b.name));
  }

  async #start(api: ApiServer, signal: AbortSignal): Promise<Map<string, NodeStatus>> {
    const { items, metadata } = await api.require<{ items: Node[]; metadata: { resourceVersion: string } }>(NODES, {
      signal,
    });
    const nodes = new Map(items.map((node) => [node.metadata.name, statusOf(node)]));
    const follow = async (): Promise<void> => {
      for await (const { type, object } of api.watch<Node>(NODES, metadata.resourceVersion, signal)) {
        if (type === "ERROR") return;
        const { name } = object.metadata;
        const status = type === "DELETED" ? undefined : statusOf(object);
        if (deepEqual(status, nodes.get(name))) continue;
        if (status) nodes.set(name, status);
        else nodes.delete(name);
        this.#onChange();
      }
    };
    // However it ends, the next look lists them again.
    const forget = (): void => {
      this.#nodes = undefined;
      this.#onChange();
    };
    this.#nodes = nodes;
    follow().then(forget, forget);
    return nodes;
  }
}
