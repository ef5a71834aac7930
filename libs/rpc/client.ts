import {
  type ChannelCredentials,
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

export type Duplex<Request, Response> = Readonly<{ send(request: Request): void; responses: AsyncIterable<Response> }>;

/** Calls fail with ApiError. A stream ends quietly when its signal aborts. */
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

/** Returns a function that ends the link between the signal and the call. */
function cancelOnAbort(call: { cancel(): void }, signal: AbortSignal | undefined): () => void {
  const cancel = (): void => call.cancel();
  if (signal?.aborted) cancel();
  signal?.addEventListener("abort", cancel);
  return () => signal?.removeEventListener("abort", cancel);
}

export type Trust = Pick<Credentials, "ca"> & Partial<Credentials>;

/** Reading the keys takes longer than a handshake, so it is done once for all connections that use them. */
const prepared = new WeakMap<Trust, ChannelCredentials>();

function channelCredentialsOf(trust: Trust): ChannelCredentials {
  const pem = (text: string | undefined): Buffer | null => (text === undefined ? null : Buffer.from(text));
  const made = prepared.get(trust) ?? credentials.createSsl(pem(trust.ca), pem(trust.key), pem(trust.certificate));
  prepared.set(trust, made);
  return made;
}

/** A TLS channel to one address, or to any of several joined by commas. Without a certificate and key it can only use a public listener. */
export class Connection {
  readonly address: string;
  /** For calls that answer once. */
  deadlineMs = 120_000;
  /** For a server that a user runs. */
  bearerToken: string | undefined;
  readonly #client: Client;

  /** `peer` is for servers that users run, whose certificates have their own names, if they have any. */
  constructor(address: string, trust: Trust, peer: "oakum" | "outside" | "plaintext" = "oakum") {
    this.address = address;
    this.#client = new Client(
      targetOf(address),
      peer === "plaintext" ? credentials.createInsecure() : channelCredentialsOf(trust),
      {
        ...CHANNEL_OPTIONS,
        ...(peer === "oakum" && {
          "grpc.ssl_target_name_override": SERVER_NAME,
          "grpc.default_authority": SERVER_NAME,
        }),
        "grpc.enable_http_proxy": 0,
        "grpc.service_config_disable_resolution": 1,
        "grpc.use_local_subchannel_pool": 1,
        "grpc.initial_reconnect_backoff_ms": 200,
        "grpc.max_reconnect_backoff_ms": 2_000,
      },
    );
  }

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
          unlink();
          if (error) reject(signal?.aborted ? signal.reason : fromGrpcError(error, this.address));
          else resolve(response);
        });
        const unlink = cancelOnAbort(call, signal);
      });
  }

  #responses(call: ClientReadableStream<unknown>, signal: AbortSignal): AsyncIterable<unknown> {
    // Cancelling raises an error event after the iterator has stopped listening.
    call.on("error", () => undefined);
    const unlink = cancelOnAbort(call, signal);
    const { address } = this;
    return (async function* (): AsyncGenerator<unknown> {
      try {
        yield* call;
      } catch (error) {
        if (!signal.aborted) throw fromGrpcError(error as ServiceError, address);
      } finally {
        unlink();
        call.cancel();
      }
    })();
  }
}
