import type { Connection } from "../../libs/rpc/client.js";
import type { Definition } from "../../libs/rpc/methods.js";
import { type OakumError, toPublicError } from "./error.js";
import { type Changes, resuming, type WatchMessage } from "./watch.js";

export type CallOptions = Readonly<{
  /** Ends the call, which then throws the signal's reason. */
  signal?: AbortSignal | undefined;
}>;
export type WatchOptions = CallOptions &
  Readonly<{
    /** Told of each interruption. Throw to give up. */
    onRetry?: ((error: OakumError) => void) | undefined;
  }>;

type Codec = Readonly<{ fromPartial(partial: never): object }>;
type MethodSchema = Readonly<{ requestType: Codec; responseType: Codec; responseStream: boolean }>;
type Schema = Readonly<{ methods: Readonly<Record<string, MethodSchema>> }>;

type Call<Request, Response, Streams> = Streams extends false
  ? (request?: Request, options?: CallOptions) => Promise<Response>
  : Response extends WatchMessage<infer T>
    ? (request?: Request, options?: WatchOptions) => AsyncIterable<Changes<T>>
    : (request?: Request, options?: CallOptions) => AsyncIterable<Response>;

export type Service<Methods extends Schema["methods"]> = {
  readonly [Name in keyof Methods]: Call<
    Parameters<Methods[Name]["requestType"]["fromPartial"]>[0],
    ReturnType<Methods[Name]["responseType"]["fromPartial"]>,
    Methods[Name]["responseStream"]
  >;
};

type Unary = (request: object, signal?: AbortSignal) => Promise<unknown>;
type Streaming = (request: object, signal: AbortSignal) => AsyncIterable<unknown>;
/** WatchResources wraps the request that the other watches take. */
type WatchRequest = Readonly<{ resumeToken?: string; watch?: Readonly<{ resumeToken?: string }> }>;

/** Stops when either signal aborts. The caller's one throws, lest a timeout look like the end of a wait. */
async function* until<T>(
  closed: AbortSignal,
  signal: AbortSignal | undefined,
  open: (signal: AbortSignal) => AsyncIterable<T>,
): AsyncGenerator<T> {
  signal?.throwIfAborted();
  if (closed.aborted) throw new Error("the client is closed");
  // AbortSignal.any would do, but on Node 20 a long-lived signal keeps a record of every child.
  const either = new AbortController();
  const stop = (): void => either.abort();
  for (const source of [closed, signal]) source?.addEventListener("abort", stop);
  try {
    yield* open(either.signal);
    signal?.throwIfAborted();
  } finally {
    for (const source of [closed, signal]) source?.removeEventListener("abort", stop);
  }
}

function unaryMethod(call: Unary, { requestType }: MethodSchema): unknown {
  return async (request: object = {}, { signal }: CallOptions = {}) => {
    try {
      return await call(requestType.fromPartial(request as never), signal);
    } catch (error) {
      throw toPublicError(error);
    }
  };
}

function streamingMethod(call: Streaming, { requestType, responseType }: MethodSchema, closed: AbortSignal): unknown {
  async function* open<T>(request: object, signal: AbortSignal): AsyncGenerator<T> {
    try {
      yield* call(requestType.fromPartial(request as never), signal) as AsyncIterable<T>;
    } catch (error) {
      throw toPublicError(error);
    }
  }

  const emptyResponse = responseType.fromPartial({} as never);
  if (!["changed", "removed", "resumeToken"].every((field) => field in emptyResponse)) {
    return (request: object = {}, { signal }: CallOptions = {}) => until(closed, signal, (stop) => open(request, stop));
  }
  return (request: WatchRequest = {}, { signal, onRetry }: WatchOptions = {}) =>
    until(closed, signal, (stop) =>
      resuming({
        // The request's type keeps whichever of the two tokens it has a field for.
        open: (resumeToken) =>
          open<WatchMessage<unknown>>({ ...request, resumeToken, watch: { ...request.watch, resumeToken } }, stop),
        resumeToken: request.watch?.resumeToken ?? request.resumeToken ?? "",
        signal: stop,
        onRetry,
      }),
    );
}

/** `wire` and `schema` describe the same service: one to gRPC, the other with its messages' defaults. */
export function serviceOn<S extends Schema>(
  connection: Connection,
  wire: Definition,
  schema: S,
  closed: AbortSignal,
): Service<S["methods"]> {
  const stub: Readonly<Record<string, unknown>> = connection.stub(wire);
  const methods = Object.entries(schema.methods).map(([name, method]) => [
    name,
    method.responseStream
      ? streamingMethod(stub[name] as Streaming, method, closed)
      : unaryMethod(stub[name] as Unary, method),
  ]);
  return Object.fromEntries(methods) as Service<S["methods"]>;
}
