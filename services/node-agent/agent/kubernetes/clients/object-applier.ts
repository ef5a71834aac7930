import { sleep } from "../../../../../libs/base/waiting.js";
import type { KubernetesObject } from "../../../../../libs/model/kubernetes/addon-objects.js";
import type { Credentials } from "../../../../../libs/pki/identity.js";
import { callJson, type JsonReply } from "./json-client.js";
import { type NodePlaces, ownServerUrl, readKubeconfig } from "./places.js";

type Resource = Readonly<{ name: string; kind: string; namespaced: boolean }>;
type Refusal = Readonly<{ reason?: string; details?: Readonly<{ causes?: Readonly<{ field?: string }>[] }> }>;

/** `invalid` is true if no later try can succeed. `discreet` says the same with none of the object's values. */
export type ApplyFailure = Readonly<{ message: string; discreet: string; invalid: boolean }>;

/** A new CustomResourceDefinition is served a moment after it is stored. */
const NEW_KIND_WITHIN_MS = 10_000;

function failureOf({ status, body }: JsonReply<Refusal>): ApplyFailure {
  const { message = `status ${status}`, reason = `status ${status}`, details } = body;
  // Server-side apply answers an unknown field or a wrong type with 500.
  const misfits = message.includes("typed patch object");
  const fields = misfits
    ? [...message.matchAll(/(?:\): |^ +)\.([\w.]+)/gm)].map(([, field]) => field)
    : (details?.causes ?? []).flatMap(({ field }) => field || []);
  const discreet = `${misfits ? "Invalid" : reason}${fields.length > 0 ? ` at ${fields.join(", ")}` : ""}`;
  return {
    message,
    discreet: status === 404 ? message : `${discreet} (the rest is not shown, as it may quote a secret)`,
    invalid: misfits || status === 400 || status === 422,
  };
}

/** Server-side apply, as the field manager `oakum`, which takes over the fields that it sets. */
export class ObjectApplier {
  readonly #url: string;
  readonly #credentials: Credentials;
  readonly #signal: AbortSignal;
  readonly #served = new Map<string, readonly Resource[]>();
  #newKindsUntilMs = 0;

  constructor(url: string, credentials: Credentials, signal: AbortSignal) {
    this.#url = url;
    this.#credentials = credentials;
    this.#signal = signal;
  }

  static async at(places: NodePlaces, signal: AbortSignal): Promise<ObjectApplier> {
    const { credentials } = await readKubeconfig(places, "admin.conf");
    return new ObjectApplier(await ownServerUrl(places), credentials, signal);
  }

  async apply(object: KubernetesObject, dryRun = false): Promise<ApplyFailure | undefined> {
    const { apiVersion, kind, metadata } = object;
    const root = `${this.#url}/${apiVersion.includes("/") ? "apis" : "api"}/${apiVersion}`;
    const resource = await this.#resourceOf(root, kind);
    if (resource === undefined) {
      const message = `the cluster serves no ${kind} in ${apiVersion}; check both, or add its CustomResourceDefinition`;
      return { message, discreet: message, invalid: false };
    }
    const namespace = resource.namespaced ? metadata.namespace || "default" : undefined;
    const place = namespace ? `${root}/namespaces/${encodeURIComponent(namespace)}` : root;
    const query = `fieldManager=oakum&force=true${dryRun ? "&dryRun=All" : ""}`;
    const reply = await callJson<Refusal>(
      `${place}/${resource.name}/${encodeURIComponent(metadata.name)}?${query}`,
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

  async #resourceOf(root: string, kind: string): Promise<Resource | undefined> {
    const find = (): Resource | undefined =>
      this.#served.get(root)?.find((each) => each.kind === kind && !each.name.includes("/"));
    while (find() === undefined) {
      const call = { signal: this.#signal };
      const { ok, status, body } = await callJson<{ resources?: Resource[] }>(root, this.#credentials, call);
      if (!ok && status !== 404 && status !== 503)
        throw new Error(`the API server answered ${status}: ${body.message}`);
      this.#served.set(root, body.resources ?? []);
      if (find() || performance.now() > this.#newKindsUntilMs) break;
      await sleep(200, this.#signal);
    }
    return find();
  }
}
