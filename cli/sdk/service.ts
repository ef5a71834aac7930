// Turns a gRPC service into the SDK's methods. These accept partial requests, throw `OakumError`, and resume watches.

import type { Connection } from "../../libs/rpc/client.js";
import type { Definition } from "../../libs/rpc/methods.js";
import { type OakumError, toPublicError } from "./error.js";
import { type Changes, resumingWatch, type WatchMessage } from "./watch.js";

export type CallOptions = Readonly<{
  /** Cancels the call, which then throws the signal's reason. */
  signal?: AbortSignal | undefined;
}>;

export type WatchOptions = CallOptions &
  Readonly<{
    /** Called each time the watch is interrupted, before it reconnects. Throw from it to give up. */
    onRetry?: ((error: OakumError) => void) | undefined;
  }>;

type MessageFactory = Readonly<{ fromPartial(partial: never): object }>;
type MethodSchema = Readonly<{ requestType: MessageFactory; responseType: MessageFactory; responseStream: boolean }>;
type ServiceSchema = Readonly<{ methods: Readonly<Record<string, MethodSchema>> }>;

type StreamingMethod<Request, Response> =
  Response extends WatchMessage<infer T>
    ? (request?: Request, options?: WatchOptions) => AsyncIterable<Changes<T>>
    : (request?: Request, options?: CallOptions) => AsyncIterable<Response>;

type ClientMethod<Request, Response, IsStream> = IsStream extends false
  ? (request?: Request, options?: CallOptions) => Promise<Response>
  : StreamingMethod<Request, Response>;

/** The SDK's methods for one gRPC service. */
export type ServiceMethods<Methods extends ServiceSchema["methods"]> = {
  readonly [Name in keyof Methods]: ClientMethod<
    Parameters<Methods[Name]["requestType"]["fromPartial"]>[0],
    ReturnType<Methods[Name]["responseType"]["fromPartial"]>,
    Methods[Name]["responseStream"]
  >;
};

type UnaryStub = (request: object, signal?: AbortSignal) => Promise<unknown>;
type StreamingStub = (request: object, signal: AbortSignal) => AsyncIterable<unknown>;

/** Most watches take the token directly. WatchResources wraps their request in a field named `watch`. */
type AnyWatchRequest = Readonly<{ resumeToken?: string; watch?: Readonly<{ resumeToken?: string }> }>;

/** A streaming method is a watch if its response has these fields. */
const WATCH_FIELDS = ["changed", "removed", "resumeToken"];

/**
 * Runs a stream until the client is closed or the caller's signal aborts. Closing the client ends the stream quietly.
 * The caller's signal makes it throw, so that a timeout cannot be mistaken for a wait that has succeeded.
 */
async function* streamUntilAborted<T>(
  closed: AbortSignal,
  signal: AbortSignal | undefined,
  open: (signal: AbortSignal) => AsyncIterable<T>,
): AsyncGenerator<T> {
  signal?.throwIfAborted();
  if (closed.aborted) throw new Error("the client is closed");

  // AbortSignal.any is avoided because, on Node 20, a long-lived signal keeps a record of every signal derived from it.
  const combined = new AbortController();
  const abort = (): void => combined.abort();
  closed.addEventListener("abort", abort);
  signal?.addEventListener("abort", abort);
  try {
    yield* open(combined.signal);
    signal?.throwIfAborted();
  } finally {
    closed.removeEventListener("abort", abort);
    signal?.removeEventListener("abort", abort);
  }
}

function bindUnary(stub: UnaryStub, { requestType }: MethodSchema): unknown {
  return async (request: object = {}, { signal }: CallOptions = {}) => {
    try {
      return await stub(requestType.fromPartial(request as never), signal);
    } catch (error) {
      throw toPublicError(error);
    }
  };
}

function bindStreaming(stub: StreamingStub, { requestType, responseType }: MethodSchema, closed: AbortSignal): unknown {
  async function* open<T>(request: object, signal: AbortSignal): AsyncGenerator<T> {
    try {
      yield* stub(requestType.fromPartial(request as never), signal) as AsyncIterable<T>;
    } catch (error) {
      throw toPublicError(error);
    }
  }

  function stream(request: object = {}, { signal }: CallOptions = {}): AsyncIterable<unknown> {
    return streamUntilAborted(closed, signal, (stop) => open(request, stop));
  }

  function watch(request: AnyWatchRequest = {}, { signal, onRetry }: WatchOptions = {}): AsyncIterable<unknown> {
    // The token is set in both places, and `fromPartial` keeps whichever one the request's type has a field for.
    const requestFrom = (resumeToken: string): object => ({
      ...request,
      resumeToken,
      watch: { ...request.watch, resumeToken },
    });

    return streamUntilAborted(closed, signal, (stop) =>
      resumingWatch({
        open: (resumeToken) => open<WatchMessage<unknown>>(requestFrom(resumeToken), stop),
        resumeToken: request.watch?.resumeToken ?? request.resumeToken ?? "",
        signal: stop,
        onRetry,
      }),
    );
  }

  const emptyResponse = responseType.fromPartial({} as never);
  const isWatch = WATCH_FIELDS.every((field) => field in emptyResponse);
  return isWatch ? watch : stream;
}

/**
 * Creates the methods of one service. `wire` and `schema` are two generated descriptions of that service: gRPC needs
 * the first, and the second knows the defaults of its messages. `closed` aborts when the client is closed.
 */
export function bindService<S extends ServiceSchema>(
  connection: Connection,
  wire: Definition,
  schema: S,
  closed: AbortSignal,
): ServiceMethods<S["methods"]> {
  const stubs: Readonly<Record<string, unknown>> = connection.stub(wire);
  const methods: Record<string, unknown> = {};
  for (const [name, method] of Object.entries(schema.methods)) {
    methods[name] = method.responseStream
      ? bindStreaming(stubs[name] as StreamingStub, method, closed)
      : bindUnary(stubs[name] as UnaryStub, method);
  }
  return methods as ServiceMethods<S["methods"]>;
}
