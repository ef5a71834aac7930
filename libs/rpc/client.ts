import {
  type ChannelCredentials,
  type ChannelOptions,
  Client,
  type ClientReadableStream,
  credentials,
  Metadata,
  type ServiceError,
} from "@grpc/grpc-js";
import { context, propagation } from "@opentelemetry/api";
import { type Credentials, type Identity, identityUri, SERVER_NAME } from "../pki/identity.js";
import { fromGrpcError } from "./errors.js";
import {
  CHANNEL_OPTIONS,
  type Definition,
  type Method,
  ON_BEHALF_OF,
  type RequestOf,
  type ResponseOf,
} from "./methods.js";
import { targetOf } from "./several-addresses.js";

/** A call in which both sides stream. */
export type Duplex<Request, Response> = Readonly<{ send(request: Request): void; responses: AsyncIterable<Response> }>;

/**
 * The methods of a service, as functions. A call fails with an ApiError. A stream ends quietly when its signal aborts.
 */
export type Stub<D extends Definition> = {
  [Name in keyof D]: D[Name]["requestStream"] extends true
    ? (signal: AbortSignal) => Duplex<RequestOf<D[Name]>, ResponseOf<D[Name]>>
    : D[Name]["responseStream"] extends true
      ? (request: RequestOf<D[Name]>, signal: AbortSignal) => AsyncIterable<ResponseOf<D[Name]>>
      : (request: RequestOf<D[Name]>, signal?: AbortSignal) => Promise<ResponseOf<D[Name]>>;
};

function metadataFor(onBehalfOf: Identity | undefined): Metadata {
  const metadata = new Metadata();
  if (onBehalfOf) metadata.set(ON_BEHALF_OF, identityUri(onBehalfOf));
  propagation.inject(context.active(), metadata, { set: (carrier, key, value) => carrier.set(key, value) });
  return metadata;
}

/** Cancels the call when the signal aborts. Returns a function that stops listening to the signal. */
function cancelOnAbort(call: { cancel(): void }, signal: AbortSignal | undefined): () => void {
  const cancel = (): void => call.cancel();
  if (signal?.aborted) cancel();
  signal?.addEventListener("abort", cancel);
  return () => signal?.removeEventListener("abort", cancel);
}

/** The CA that a client trusts, and the client's own certificate and key if it has any. */
export type Trust = Pick<Credentials, "ca"> & Partial<Credentials>;

/** Reading the keys takes longer than a handshake, so it is done once for all connections that use them. */
const credentialsCache = new WeakMap<Trust, ChannelCredentials>();

function channelCredentialsOf(trust: Trust): ChannelCredentials {
  const cached = credentialsCache.get(trust);
  if (cached) return cached;

  const pem = (text: string | undefined): Buffer | null => (text === undefined ? null : Buffer.from(text));
  const created = credentials.createSsl(pem(trust.ca), pem(trust.key), pem(trust.certificate));
  credentialsCache.set(trust, created);
  return created;
}

const CLIENT_OPTIONS: ChannelOptions = {
  ...CHANNEL_OPTIONS,
  "grpc.enable_http_proxy": 0,
  "grpc.service_config_disable_resolution": 1,
  "grpc.use_local_subchannel_pool": 1,
  "grpc.initial_reconnect_backoff_ms": 200,
  "grpc.max_reconnect_backoff_ms": 2_000,
};

/** Oakum's own services are verified under one name, whatever address is dialled. */
const OAKUM_CLIENT_OPTIONS: ChannelOptions = {
  ...CLIENT_OPTIONS,
  "grpc.ssl_target_name_override": SERVER_NAME,
  "grpc.default_authority": SERVER_NAME,
};

/** Yields the messages of a stream. It ends quietly if the signal aborts, and cancels the call when it ends. */
async function* readResponses(
  call: ClientReadableStream<unknown>,
  signal: AbortSignal,
  address: string,
  stopListening: () => void,
): AsyncGenerator<unknown> {
  try {
    yield* call;
  } catch (error) {
    if (!signal.aborted) throw fromGrpcError(error as ServiceError, address);
  } finally {
    stopListening();
    call.cancel();
  }
}

/**
 * A TLS channel to one address, or to any of several that are joined by commas. Without a certificate and a key, it can
 * use only a public listener.
 */
export class Connection {
  readonly address: string;
  /** The time limit of a unary call. Streams have none. */
  deadlineMs = 120_000;
  /** A token that is sent with each unary call, for a server that a user runs. */
  bearerToken: string | undefined;
  readonly #client: Client;

  /**
   * `peer` says who serves. `outside` is a user's own server, whose certificate is verified under the name that is
   * dialled, and `plaintext` is one that has no certificate.
   */
  constructor(address: string, trust: Trust, peer: "oakum" | "outside" | "plaintext" = "oakum") {
    this.address = address;
    this.#client = new Client(
      targetOf(address),
      peer === "plaintext" ? credentials.createInsecure() : channelCredentialsOf(trust),
      peer === "oakum" ? OAKUM_CLIENT_OPTIONS : CLIENT_OPTIONS,
    );
  }

  /** Returns the methods of a service. A service that relays a call names the original caller in `onBehalfOf`. */
  stub<D extends Definition>(definition: D, onBehalfOf?: Identity): Stub<D> {
    const calls = Object.entries(definition).map(([name, method]) => [name, this.#caller(method, onBehalfOf)]);
    return Object.fromEntries(calls) as Stub<D>;
  }

  close(): void {
    this.#client.close();
    // grpc-js revives a channel that is closed while its address is being resolved, and then dials for ever.
    setImmediate(() => this.#client.close());
  }

  #caller(method: Method, onBehalfOf: Identity | undefined): unknown {
    const wire = [method.path, method.requestSerialize, method.responseDeserialize] as const;
    if (method.requestStream) {
      return (signal: AbortSignal): Duplex<unknown, unknown> => {
        const call = this.#client.makeBidiStreamRequest(...wire, metadataFor(onBehalfOf));
        return { send: (request) => void call.write(request), responses: this.#responses(call, signal) };
      };
    }
    if (method.responseStream) {
      return (request: unknown, signal: AbortSignal) =>
        this.#responses(this.#client.makeServerStreamRequest(...wire, request, metadataFor(onBehalfOf)), signal);
    }
    return (request: unknown, signal?: AbortSignal) =>
      new Promise((resolve, reject) => {
        const options = { deadline: Date.now() + this.deadlineMs };
        const metadata = metadataFor(onBehalfOf);
        if (this.bearerToken) metadata.set("authorization", `Bearer ${this.bearerToken}`);
        const call = this.#client.makeUnaryRequest(...wire, request, metadata, options, (error, response) => {
          stopListening();
          if (error) reject(signal?.aborted ? signal.reason : fromGrpcError(error, this.address));
          else resolve(response);
        });
        const stopListening = cancelOnAbort(call, signal);
      });
  }

  #responses(call: ClientReadableStream<unknown>, signal: AbortSignal): AsyncIterable<unknown> {
    // Cancelling raises an error event after the iterator has stopped listening.
    call.on("error", () => undefined);
    return readResponses(call, signal, this.address, cancelOnAbort(call, signal));
  }
}
