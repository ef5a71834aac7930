import type { Credentials } from "../../../../../libs/pki/identity.js";
import { callJson, type JsonCall, type JsonReply, streamJson } from "./json-client.js";

export const SYSTEM_OBJECTS = "/api/v1/namespaces/kube-system";
export const nodePath = (node: string): string => `/api/v1/nodes/${encodeURIComponent(node)}`;

const WATCH_SECONDS = 600;
/** The client gives up on a silent watch a tenth later than the server should have ended it. */
const WATCH_IDLE_TIMEOUT_MS = WATCH_SECONDS * 1_100;

/** A client of one API server. */
export class ApiServer {
  readonly url: string;
  readonly #credentials: Credentials;

  constructor(url: string, credentials: Credentials) {
    this.url = url;
    this.#credentials = credentials;
  }

  /** Returns a client of another API server of the same cluster, on the same port. */
  at(hostname: string): ApiServer {
    const url = new URL(this.url);
    url.hostname = hostname;
    return new ApiServer(url.origin, this.#credentials);
  }

  /** Resolves to the reply, whatever its status. */
  call<T>(path: string, call: JsonCall): Promise<JsonReply<T>> {
    return callJson<T>(this.url + path, this.#credentials, call);
  }

  /** Resolves to the body of the reply, and rejects unless the call has succeeded. */
  async require<T>(path: string, call: JsonCall): Promise<JsonReply<T>["body"]> {
    return bodyOf(await this.call<T>(path, call));
  }

  /** Like `require`, but resolves to undefined if there is no such object. */
  async ifThere<T>(path: string, call: JsonCall): Promise<T | undefined> {
    const reply = await this.call<T>(path, call);
    return reply.status === 404 ? undefined : bodyOf(reply);
  }

  /** Applies a merge patch. It is not an error if the object is gone. */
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

  /** Streams the changes to a collection after a resource version. The server ends the stream after some minutes. */
  watch<T>(path: string, version: string, signal: AbortSignal): AsyncGenerator<Readonly<{ type: string; object: T }>> {
    const query = `watch=1&resourceVersion=${version}&timeoutSeconds=${WATCH_SECONDS}`;
    return streamJson(`${this.url}${path}?${query}`, this.#credentials, WATCH_IDLE_TIMEOUT_MS, signal);
  }
}

function bodyOf<T>({ ok, status, body }: JsonReply<T>): JsonReply<T>["body"] {
  if (!ok) throw new Error(`the API server answered ${status}: ${body.message}`);
  return body;
}
