import { sleep } from "../../../libs/base/waiting.js";
import type { Credentials } from "../../../libs/pki/identity.js";
import { callJson, type JsonCall, type JsonReply } from "./json-client.js";

type Pod = Readonly<{
  metadata: Readonly<{
    name: string;
    namespace: string;
    uid: string;
    deletionTimestamp?: string;
    annotations?: Record<string, string>;
    ownerReferences?: { kind: string }[];
  }>;
}>;
type Node = Readonly<{
  status?: Readonly<{ conditions?: { type: string; status: string }[]; volumesAttached?: unknown[] }>;
}>;
type Refusal = Readonly<{ details?: Readonly<{ causes?: { message: string }[] }> }>;

const POLL_MS = 1_000;

/** A DaemonSet would only put its pod back, and the pod of a static manifest is the kubelet's. */
function belongsToNode({ metadata: { annotations = {}, ownerReferences = [] } }: Pod): boolean {
  return "kubernetes.io/config.mirror" in annotations || ownerReferences.some(({ kind }) => kind === "DaemonSet");
}

/** What oakum does to nodes through a cluster's API server. A node that is gone needs nothing done. */
export class ApiServer {
  readonly #url: string;
  readonly #credentials: Credentials;

  constructor(url: string, credentials: Credentials) {
    this.#url = url;
    this.#credentials = credentials;
  }

  async setCordon(node: string, cordoned: boolean, signal: AbortSignal): Promise<void> {
    const body = { spec: { unschedulable: cordoned || null } };
    await this.require(nodePath(node), { method: "PATCH", contentType: "application/merge-patch+json", body, signal });
  }

  async deleteNode(node: string, signal: AbortSignal): Promise<void> {
    await this.require(nodePath(node), { method: "DELETE", signal });
  }

  /** Throws at once when a disruption budget refuses, and if it does so from the start, nothing has been touched. */
  async drain(node: string, volumesWithinMs: number, signal: AbortSignal): Promise<void> {
    for (const pod of await this.#podsOn(node, signal)) await this.#evict(pod, true, signal);
    await this.setCordon(node, true, signal);
    let volumesUntilMs: number | undefined;
    for (; ; await sleep(POLL_MS, signal)) {
      signal.throwIfAborted();
      const pods = await this.#podsOn(node, signal);
      for (const pod of pods) await this.#evict(pod, false, signal);
      const { conditions = [], volumesAttached = [] } =
        (await this.require<Node>(nodePath(node), { signal })).status ?? {};
      // No kubelet is there to finish them off.
      if (conditions.some(({ type, status }) => type === "Ready" && status === "Unknown")) return;
      if (pods.length > 0) continue;
      volumesUntilMs ??= performance.now() + volumesWithinMs;
      if (volumesAttached.length === 0 || performance.now() >= volumesUntilMs) return;
    }
  }

  async #podsOn(node: string, signal: AbortSignal): Promise<Pod[]> {
    const { items } = await this.require<{ items: Pod[] }>(
      `/api/v1/pods?fieldSelector=${encodeURIComponent(`spec.nodeName=${node}`)}`,
      { signal },
    );
    return items.filter((pod) => !belongsToNode(pod));
  }

  async #evict(
    { metadata: { name, namespace, uid, deletionTimestamp } }: Pod,
    dryRun: boolean,
    signal: AbortSignal,
  ): Promise<void> {
    if (deletionTimestamp) return;
    const deleteOptions = { preconditions: { uid }, dryRun: dryRun ? ["All"] : [] };
    const body = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace }, deleteOptions };
    const reply = await callJson<Refusal>(
      `${this.#url}/api/v1/namespaces/${namespace}/pods/${name}/eviction`,
      this.#credentials,
      { body, signal },
    );
    // 409 is another pod of that name.
    if (reply.ok || reply.status === 404 || reply.status === 409) return;
    throw new Error(
      `the pod ${namespace}/${name} cannot be evicted: ${reply.body.details?.causes?.[0]?.message ?? reply.body.message}`,
    );
  }

  async require<T>(path: string, call: JsonCall): Promise<JsonReply<T>["body"]> {
    const { ok, status, body } = await callJson<T>(this.#url + path, this.#credentials, call);
    if (ok) return body;
    if (status === 404 && path.startsWith("/api/v1/nodes/")) return {} as JsonReply<T>["body"];
    throw new Error(`the API server answered ${status}: ${body.message}`);
  }
}

const nodePath = (node: string): string => `/api/v1/nodes/${encodeURIComponent(node)}`;
