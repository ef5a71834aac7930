import { X509Certificate } from "node:crypto";
import { once } from "node:events";
import { type ClientRequest, type IncomingMessage, request as plainRequest, type RequestOptions } from "node:http";
import { request as tlsRequest } from "node:https";
import { text as consumeText } from "node:stream/consumers";
import type { PeerCertificate } from "node:tls";
import type { LxdSettings } from "../../api/index.js";
import { messageOf } from "../../base/errors.js";
import { ProviderError } from "../backend.js";
import { LxdError } from "./errors.js";

/** The wrapper of every response. Its type is `sync`, `async` or `error`. */
type Envelope = Readonly<{ type: string; error: string; error_code: number; operation: string; metadata: unknown }>;
type LxdOperation = Readonly<{ status_code: number; err: string }>;
type LxdQuery = Readonly<Record<string, string>>;

const SUCCESS = 200;
const NOT_FOUND = 404;
/** LXD answers a wait that runs out with an error, as if the operation had failed. So only the signal ends a wait. */
const WAIT_FOR_EVER = { timeout: "-1" };

function urlOf(path: readonly string[]): string {
  return ["/1.0", ...path.map(encodeURIComponent)].join("/");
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
    query: LxdQuery = {},
  ): Promise<T> {
    const response = await this.#send(method, urlOf(path), query, body, signal);
    if (response.type !== "async") return response.metadata as T;

    const waitUrl = `${response.operation.replace(/\?.*/, "")}/wait`;
    const { metadata } = await this.#send("GET", waitUrl, WAIT_FOR_EVER, undefined, signal);
    const operation = metadata as LxdOperation;
    if (operation.status_code !== SUCCESS) throw new LxdError(operation.status_code, operation.err);
    return operation as T;
  }

  /** Resolves to the content of something that LXD sends as it is, such as a log. */
  async readText(path: readonly string[], signal: AbortSignal): Promise<string> {
    const { status, text } = await this.#exchange("GET", urlOf(path), {}, undefined, signal);
    if (status === SUCCESS) return text;
    throw new LxdError(status, this.#envelopeIn(text).error);
  }

  /** Resolves to what is at a path, or to undefined if there is nothing. */
  find<T>(path: readonly string[], signal: AbortSignal, query: LxdQuery = {}): Promise<T | undefined> {
    return this.call<T>("GET", path, signal, undefined, query).catch((error: unknown) => {
      if (error instanceof LxdError && error.code === NOT_FOUND) return undefined;
      throw error;
    });
  }

  /** Resolves to the whole objects of a collection. */
  async all<T>(path: readonly string[], signal: AbortSignal): Promise<T[]> {
    return (await this.call<T[] | null>("GET", path, signal, undefined, { recursion: "1" })) ?? [];
  }

  #openRequest(options: RequestOptions): ClientRequest {
    const { address, serverCertificate, clientCertificate } = this.#settings;
    if (address.startsWith("/")) return plainRequest({ ...options, socketPath: address });

    // LXD's certificate is its own CA, and need not name the address at which it is reached.
    function checkServerIdentity(_: string, { raw }: PeerCertificate): Error | undefined {
      return raw.equals(new X509Certificate(serverCertificate).raw)
        ? undefined
        : new Error("it is not serverCertificate");
    }
    return tlsRequest(address, {
      ...options,
      ca: serverCertificate,
      cert: clientCertificate,
      key: this.#key,
      checkServerIdentity,
    });
  }

  async #exchange(
    method: string,
    path: string,
    query: LxdQuery,
    body: object | undefined,
    signal: AbortSignal,
  ): Promise<Readonly<{ status: number; text: string }>> {
    const { address, project } = this.#settings;
    const request = this.#openRequest({
      method,
      signal,
      agent: false,
      path: `${path}?${new URLSearchParams({ project, ...query })}`,
      headers: { "content-type": "application/json" },
    });
    try {
      request.end(body && JSON.stringify(body));
      const [response] = (await once(request, "response")) as [IncomingMessage];
      return { status: response.statusCode ?? 0, text: await consumeText(response) };
    } catch (error) {
      throw new ProviderError("CreateError", `cannot reach LXD at ${address}: ${messageOf(signal.reason ?? error)}`);
    }
  }

  #envelopeIn(text: string): Envelope {
    try {
      return JSON.parse(text);
    } catch {
      throw new ProviderError("CreateError", `what answers at ${this.#settings.address} is not LXD; check the address`);
    }
  }

  async #send(
    method: string,
    path: string,
    query: LxdQuery,
    body: object | undefined,
    signal: AbortSignal,
  ): Promise<Envelope> {
    const { text } = await this.#exchange(method, path, query, body, signal);
    const envelope = this.#envelopeIn(text);
    if (envelope.type === "error") throw new LxdError(envelope.error_code, envelope.error);
    return envelope;
  }
}
