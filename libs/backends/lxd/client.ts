import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { type IncomingMessage, request as plainRequest } from "node:http";
import { request as tlsRequest } from "node:https";
import type { PeerCertificate } from "node:tls";
import type { LxdSettings } from "../../api/index.js";
import { messageOf } from "../../base/errors.js";
import { ProviderError } from "../backend.js";

type Envelope = Readonly<{ type: string; error: string; error_code: number; operation: string; metadata: unknown }>;
type Operation = Readonly<{ status_code: number; err: string }>;
type Query = Readonly<Record<string, string>>;

const SUCCESS = 200;

class LxdError extends Error {
  readonly code: number;

  constructor(code: number, message: string) {
    super(`LXD says: ${message}`);
    this.code = code;
  }
}

/** LXD's REST API. Every call waits for the operation that it starts. */
export class LxdClient {
  readonly #settings: LxdSettings;
  readonly #key: string;

  constructor(settings: LxdSettings, key: string) {
    this.#settings = settings;
    this.#key = key;
  }

  async call<T>(
    method: string,
    path: readonly string[],
    signal: AbortSignal,
    body?: object,
    query: Query = {},
  ): Promise<T> {
    const first = await this.#send(method, ["/1.0", ...path.map(encodeURIComponent)].join("/"), query, body, signal);
    if (first.type !== "async") return first.metadata as T;
    const wait = `${first.operation.replace(/\?.*/, "")}/wait`;
    for (;;) {
      const operation = (await this.#send("GET", wait, { timeout: "30" }, undefined, signal)).metadata as Operation;
      if (operation.status_code === SUCCESS) return operation as T;
      if (operation.status_code > SUCCESS) throw new LxdError(operation.status_code, operation.err);
    }
  }

  /** Undefined if there is no such thing. */
  find<T>(path: readonly string[], signal: AbortSignal, query: Query = {}): Promise<T | undefined> {
    return this.call<T>("GET", path, signal, undefined, query).catch((error: unknown) => {
      if (error instanceof LxdError && error.code === 404) return undefined;
      throw error;
    });
  }

  async all<T>(path: readonly string[], signal: AbortSignal): Promise<T[]> {
    return (await this.call<T[] | null>("GET", path, signal, undefined, { recursion: "1" })) ?? [];
  }

  async #send(
    method: string,
    path: string,
    query: Query,
    body: object | undefined,
    signal: AbortSignal,
  ): Promise<Envelope> {
    const { address, project, serverCertificate, clientCertificate } = this.#settings;
    const options = {
      method,
      signal,
      agent: false,
      path: `${path}?${new URLSearchParams({ project, ...query })}`,
      headers: { "content-type": "application/json" },
    };
    // LXD's certificate is its own CA, and need not name the address that it is reached at.
    const checkServerIdentity = (_: string, { raw }: PeerCertificate): Error | undefined =>
      raw.equals(new X509Certificate(serverCertificate).raw) ? undefined : new Error("it is not serverCertificate");
    const request = address.startsWith("/")
      ? plainRequest({ ...options, socketPath: address })
      : tlsRequest(address, {
          ...options,
          ca: serverCertificate,
          cert: clientCertificate,
          key: this.#key,
          checkServerIdentity,
        });
    let envelope: Envelope;
    try {
      const [response] = (await once(request.end(body && JSON.stringify(body)), "response")) as [IncomingMessage];
      envelope = JSON.parse(Buffer.concat(await response.toArray()).toString());
    } catch (error) {
      throw new ProviderError("CreateError", `cannot reach LXD at ${address}: ${messageOf(signal.reason ?? error)}`);
    }
    if (envelope.type === "error") throw new LxdError(envelope.error_code, envelope.error);
    return envelope;
  }
}
