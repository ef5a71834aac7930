import type { Credentials } from "../../../../../libs/pki/identity.js";
import { callJson, type JsonCall, type JsonReply, streamJson } from "./json-client.js";

export const SYSTEM_OBJECTS = "/api/v1/namespaces/kube-system";
export const nodePath = (node: string): string => `/api/v1/nodes/${encodeURIComponent(node)}`;

const WATCH_SECONDS = 600;

/** A client of one API server. */
export class ApiServer {
  readonly url: string;
  readonly #credentials: Credentials;

  constructor(url: string, credentials: Credentials) {
    this.url = url;
    this.#credentials = credentials;
  }

  /** Another API server of the same cluster, on the same port. */
  at(hostname: string): ApiServer {
    return new ApiServer(Object.assign(new URL(this.url), { hostname }).origin, this.#credentials);
  }

  call<T>(path: string, call: JsonCall): Promise<JsonReply<T>> {
    return callJson<T>(this.url + path, this.#credentials, call);
  }

  async require<T>(path: string, call: JsonCall): Promise<JsonReply<T>["body"]> {
    return bodyOf(await this.call<T>(path, call));
  }

  /** Undefined if there is no such object. */
  async ifThere<T>(path: string, call: JsonCall): Promise<T | undefined> {
    const reply = await this.call<T>(path, call);
    return reply.status === 404 ? undefined : bodyOf(reply);
  }

  /** An object that is gone needs no change. */
  async patch(path: string, body: object, signal: AbortSignal): Promise<void> {
    await this.ifThere(path, { method: "PATCH", contentType: "application/merge-patch+json", body, signal });
  }

  async remove(path: string, signal: AbortSignal): Promise<void> {
    await this.ifThere(path, { method: "DELETE", signal });
  }

  isReady(signal: AbortSignal): Promise<boolean> {
    return this.call("/readyz", { signal }).then(
      ({ ok }) => ok,
      () => false,
    );
  }

  /** The changes of a collection after a version. The server ends it after some minutes. */
  watch<T>(path: string, version: string, signal: AbortSignal): AsyncGenerator<Readonly<{ type: string; object: T }>> {
    const query = `watch=1&resourceVersion=${version}&timeoutSeconds=${WATCH_SECONDS}`;
    return streamJson(`${this.url}${path}?${query}`, this.#credentials, WATCH_SECONDS * 1_100, signal);
  }
}

function bodyOf<T>({ ok, status, body }: JsonReply<T>): JsonReply<T>["body"] {
  if (!ok) throw new Error(`the API server answered ${status}: ${body.message}`);
  return body;
}
