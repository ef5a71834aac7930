import { sleep } from "../../../../../libs/base/waiting.js";
import type { KubernetesObject } from "../../../../../libs/model/kubernetes/addon-objects.js";
import type { Credentials } from "../../../../../libs/pki/identity.js";
import { callJson, type JsonReply } from "./json-client.js";
import { type NodePlaces, ownServerUrl, readKubeconfig } from "./places.js";

type ApiResource = Readonly<{ name: string; kind: string; namespaced: boolean }>;
type RefusalBody = Readonly<{ reason?: string; details?: Readonly<{ causes?: Readonly<{ field?: string }>[] }> }>;

export type ApplyFailure = Readonly<{
  message: string;
  /** The message without any of the object's values, for an object that may hold a secret. */
  redactedMessage: string;
  /** This is true if the object itself is wrong, so that no retry can succeed. */
  invalid: boolean;
}>;

/** A new CustomResourceDefinition is served a moment after it is stored. */
const NEW_KIND_WITHIN_MS = 10_000;
const POLL_MS = 200;

function failureOf({ status, body }: JsonReply<RefusalBody>): ApplyFailure {
  const { message = `status ${status}`, reason = `status ${status}`, details } = body;
  // Server-side apply answers an unknown field or a wrong type with 500.
  const isSchemaError = message.includes("typed patch object");
  const fields = isSchemaError
    ? [...message.matchAll(/(?:\): |^ +)\.([\w.]+)/gm)].map(([, field]) => field)
    : (details?.causes ?? []).flatMap(({ field }) => field || []);
  const where = fields.length > 0 ? ` at ${fields.join(", ")}` : "";
  const summary = `${isSchemaError ? "Invalid" : reason}${where}`;
  return {
    message,
    redactedMessage: status === 404 ? message : `${summary} (the rest is not shown, as it may quote a secret)`,
    invalid: isSchemaError || status === 400 || status === 422,
  };
}

/** Applies objects with server-side apply. Its field manager, `oakum`, takes over the fields that it sets. */
export class ObjectApplier {
  readonly #url: string;
  readonly #credentials: Credentials;
  readonly #signal: AbortSignal;
  /** The resources that the server has listed, by the URL of their API group and version. */
  readonly #resources = new Map<string, readonly ApiResource[]>();
  #newKindsUntilMs = 0;

  constructor(url: string, credentials: Credentials, signal: AbortSignal) {
    this.#url = url;
    this.#credentials = credentials;
    this.#signal = signal;
  }

  /** Makes an applier for the API server on this host, with the rights of kubeadm's administrator. */
  static async at(places: NodePlaces, signal: AbortSignal): Promise<ObjectApplier> {
    const { credentials } = await readKubeconfig(places, "admin.conf");
    return new ObjectApplier(await ownServerUrl(places), credentials, signal);
  }

  /** Resolves to undefined if the server has accepted the object. */
  async apply(object: KubernetesObject, dryRun = false): Promise<ApplyFailure | undefined> {
    const { apiVersion, kind, metadata } = object;
    const root = `${this.#url}/${apiVersion.includes("/") ? "apis" : "api"}/${apiVersion}`;
    const resource = await this.#findResource(root, kind);
    if (resource === undefined) {
      const message = `the cluster serves no ${kind} in ${apiVersion}; check both, or add its CustomResourceDefinition`;
      return { message, redactedMessage: message, invalid: false };
    }

    const namespace = resource.namespaced ? metadata.namespace || "default" : undefined;
    const collection = namespace ? `${root}/namespaces/${encodeURIComponent(namespace)}` : root;
    const query = `fieldManager=oakum&force=true${dryRun ? "&dryRun=All" : ""}`;
    const reply = await callJson<RefusalBody>(
      `${collection}/${resource.name}/${encodeURIComponent(metadata.name)}?${query}`,
      this.#credentials,
      {
        method: "PATCH",
        contentType: "application/apply-patch+yaml",
        body: { ...object, metadata: { ...metadata, namespace } },
        signal: this.#signal,
      },
    );
    if (!reply.ok) return failureOf(reply);
    if (kind === "CustomResourceDefinition") this.#newKindsUntilMs = performance.now() + NEW_KIND_WITHIN_MS;
    return undefined;
  }

  async #findResource(root: string, kind: string): Promise<ApiResource | undefined> {
    const find = (): ApiResource | undefined =>
      this.#resources.get(root)?.find((each) => each.kind === kind && !each.name.includes("/"));
    while (find() === undefined) {
      const call = { signal: this.#signal };
      const { ok, status, body } = await callJson<{ resources?: ApiResource[] }>(root, this.#credentials, call);
      if (!ok && status !== 404 && status !== 503)
        throw new Error(`the API server answered ${status}: ${body.message}`);
      this.#resources.set(root, body.resources ?? []);
      if (find() || performance.now() > this.#newKindsUntilMs) break;
      await sleep(POLL_MS, this.#signal);
    }
    return find();
  }
}
