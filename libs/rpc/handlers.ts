import {
  type Server,
  type ServerDuplexStream,
  type ServiceDefinition,
  type sendUnaryData,
  status,
} from "@grpc/grpc-js";
import { context, propagation, ROOT_CONTEXT, SpanKind, trace } from "@opentelemetry/api";
import { codeOf, messageOf } from "../base/errors.js";
import { ENDED, stopper } from "../base/waiting.js";
import { actorName, type Identity, parseIdentity } from "../pki/identity.js";
import { ConflictError, LeaseLostError } from "../store/writes.js";
import type { Logger } from "../telemetry/log.js";
import { countOne, recordTimeSince } from "../telemetry/metrics.js";
import { inSpan } from "../telemetry/spans.js";
import { type Access, type Gatekeeper, type Proof, Rights, type Scope } from "./access.js";
import { ApiError, toGrpcStatus } from "./errors.js";
import { type Definition, type Method, ON_BEHALF_OF, type RequestOf, type ResponseOf } from "./methods.js";
import { redactResponse } from "./redact-response.js";
import { keepingRequestBytes, requireKnownFields } from "./unknown-fields.js";

/** What a handler knows about the call that it answers. */
export type Call = Readonly<{
  method: string;
  /** The caller's identity. It is undefined on the public listener. */
  caller: Identity | undefined;
  rights: Rights;
  /** The caller's name for events and logs. */
  actor: string;
  /** The caller's address, with no port. */
  from: string;
  /** Aborts when the call ends, for whatever reason. */
  signal: AbortSignal;
}>;

/** Resolves once the message is on its way, so a client that stops reading holds up only its own handler. */
export type Send<Response> = (response: Response) => Promise<void>;

/** `scope` gives the project that the access rule is about, where that is not the request's `project`. */
type AccessGuard<Request> = Readonly<{ access: Access; scope?(request: Request): Scope }>;

export type Unary<Request, Response> = AccessGuard<Request> &
  Readonly<{ handle(request: Request, call: Call): Promise<Response> }>;

export type Streaming<Request, Response> = AccessGuard<Request> &
  Readonly<{ handle(request: Request, call: Call, send: Send<Response>): Promise<void> }>;

/** A handler, with its access rule, for each method of a service. */
export type Handlers<D extends Definition> = {
  [Name in keyof D]: D[Name]["requestStream"] extends true
    ? Streaming<AsyncIterable<RequestOf<D[Name]>>, ResponseOf<D[Name]>>
    : D[Name]["responseStream"] extends true
      ? Streaming<RequestOf<D[Name]>, ResponseOf<D[Name]>>
      : Unary<RequestOf<D[Name]>, ResponseOf<D[Name]>>;
};

type AnyHandler = AccessGuard<unknown> &
  Readonly<{ handle(request: unknown, call: Call, send: Send<unknown>): Promise<unknown> }>;
export type Implementation = Readonly<{ definition: Definition; handlers: Readonly<Record<string, AnyHandler>> }>;
export type HandlerContext = Readonly<{ log: Logger; gatekeeper: Gatekeeper }>;

type GrpcCall = ServerDuplexStream<unknown, unknown> & { request?: { project?: string } };

/** One call while it is being answered. */
type OpenCall = Readonly<{
  grpcCall: GrpcCall;
  proof: Proof | undefined;
  ended: LazyAbortController;
  responses: ResponseStream;
}>;

/** Pairs a service with its handlers. The compiler checks that each method has one. */
export function implement<D extends Definition>(definition: D, handlers: Handlers<D>): Implementation {
  return { definition, handlers: handlers as Implementation["handlers"] };
}

/**
 * The codes that mean that the database is away: connection failures of the driver and of the system, Postgres's
 * classes for shutdown and lost connections, a write to a standby, and a database that went back in time.
 */
const DATABASE_OUTAGE = /^(CONNECT|ECONN|EPIPE|ETIMEDOUT|QUERY_TIMEOUT|CANCEL_UNANSWERED|57P0|08|25006|OK005)/;
/** Postgres's class for a lack of disk, memory or connections. */
const OUT_OF_ROOM = /^53\d{3}$/;

function isDatabaseOutage(error: unknown): boolean {
  const failedToConnect = (error as NodeJS.ErrnoException | undefined)?.syscall === "connect";
  return failedToConnect || DATABASE_OUTAGE.test(codeOf(error) ?? "");
}

/** Chooses the status code, and the message for the caller, of whatever a handler has thrown. */
export function toApiError(error: unknown): ApiError {
  if (error instanceof ApiError) return error;
  if (error instanceof ConflictError) return new ApiError(status.ABORTED, "CONFLICT", `${error.message}; try again`);
  if (error instanceof LeaseLostError) return new ApiError(status.UNAVAILABLE, "NOT_LEADING", error.message);
  if (OUT_OF_ROOM.test(codeOf(error) ?? "")) {
    const message = `oakum's database is out of room (${messageOf(error)}); make some, and try again`;
    return new ApiError(status.UNAVAILABLE, "DATABASE_FULL", message);
  }
  if (isDatabaseOutage(error)) {
    return new ApiError(status.UNAVAILABLE, "DATABASE_UNAVAILABLE", "oakum cannot reach its database; try again");
  }
  return new ApiError(status.INTERNAL, "INTERNAL", messageOf(error));
}

/**
 * An AbortController that is made only when its signal is asked for. Making one is costly, and most short calls never
 * ask.
 */
class LazyAbortController {
  reason: Error | undefined;
  #controller: AbortController | undefined;

  get signal(): AbortSignal {
    this.#controller ??= stopper();
    if (this.reason) this.#controller.abort(this.reason);
    return this.#controller.signal;
  }

  abort(reason: Error = ENDED): void {
    this.reason ??= reason;
    this.#controller?.abort(reason);
  }
}

/** The sending side of a call whose responses are a stream. */
class ResponseStream {
  readonly #grpcCall: GrpcCall;
  readonly #ended: LazyAbortController;
  /** Writes finish in order, so when the last one has finished, all have. */
  #lastWrite: Promise<unknown> | undefined;

  constructor(grpcCall: GrpcCall, ended: LazyAbortController) {
    this.#grpcCall = grpcCall;
    this.#ended = ended;
  }

  send(response: unknown): Promise<void> {
    return new Promise((resolve) => {
      const { signal } = this.#ended;
      if (signal.aborted) return resolve();
      const finish = (): void => {
        signal.removeEventListener("abort", finish);
        resolve();
      };
      signal.addEventListener("abort", finish);
      this.#lastWrite = new Promise((written) => this.#grpcCall.write(response, written)).then(finish);
    });
  }

  /**
   * The error also makes the iterator over the requests destroy the stream. If a write were still in flight, grpc-js
   * would then never send the status, and the caller would go on waiting on a stream that nobody serves.
   */
  async fail(error: ApiError): Promise<void> {
    await this.#lastWrite;
    this.#grpcCall.emit("error", toGrpcStatus(error));
  }
}

/** Returns who is calling. Only a service is believed when it says that it calls on behalf of another. */
function proofOf(grpcCall: GrpcCall): Proof | undefined {
  const certificate = grpcCall.getAuthContext()?.sslPeerCertificate;
  const peer = parseIdentity(certificate?.subjectaltname ?? "");
  const [relayed] = peer?.type === "service" ? grpcCall.metadata.get(ON_BEHALF_OF) : [];
  const caller = relayed ? parseIdentity(`URI:${relayed}`) : peer;
  return caller && { caller, issuer: String(certificate?.issuer.CN) };
}

function describeCall(
  grpcCall: GrpcCall,
  known: Pick<Call, "method" | "caller" | "rights" | "actor">,
  ended: LazyAbortController,
): Call {
  return {
    method: known.method,
    caller: known.caller,
    rights: known.rights,
    actor: known.actor,
    get from(): string {
      return grpcCall.getPeer().replace(/:\d+$/, "");
    },
    get signal(): AbortSignal {
      return ended.signal;
    },
  };
}

/** Puts the access rule, a span, metrics, a log line and error details around one method. */
function wrap(
  method: Method,
  handler: AnyHandler,
  { log, gatekeeper }: HandlerContext,
): (call: GrpcCall, reply?: sendUnaryData<unknown>) => void {
  const name = method.path.slice(1);
  const [service, methodName = name] = name.split("/");
  const attributes = { "rpc.system": "grpc", "rpc.service": service, "rpc.method": methodName };

  function reportFailure(cause: unknown, actor: string, ended: LazyAbortController): ApiError {
    const error = toApiError(cause);
    // A handler may well fail once its caller has gone, and that is no fault of the server's.
    const level = error.code === status.INTERNAL && !ended.reason ? "error" : "debug";
    log[level]({ method: name, actor, code: status[error.code], error: messageOf(cause) }, "call failed");
    return error;
  }

  async function answer({ grpcCall, proof, ended, responses }: OpenCall): Promise<unknown> {
    const caller = proof?.caller;
    const actor = caller ? actorName(caller) : "anonymous";
    try {
      const rights = proof ? await gatekeeper.admit(proof) : new Rights(undefined);
      const scope = handler.scope?.(grpcCall.request) ?? grpcCall.request?.project;
      rights.authorise(handler.access, methodName, scope);
      requireKnownFields(method, grpcCall.request);
      if (proof && method.responseStream) gatekeeper.watch(proof, ended.signal, (why) => ended.abort(why));

      const request = method.requestStream ? grpcCall.iterator({ destroyOnReturn: false }) : grpcCall.request;
      const call = describeCall(grpcCall, { method: methodName, caller, rights, actor }, ended);
      const redact = (message: unknown): unknown => redactResponse(method.path, message, rights, scope);
      const response = redact(await handler.handle(request, call, (message) => responses.send(redact(message))));

      // The gatekeeper has ended the stream, and the caller must learn why.
      if (ended.reason instanceof ApiError) throw ended.reason;
      log.debug({ method: name, actor }, "call answered");
      return response;
    } catch (cause) {
      throw reportFailure(cause, actor, ended);
    }
  }

  /** A user's call starts a trace. The call of a service or an agent only continues one. */
  function answerInTrace(openCall: OpenCall): Promise<unknown> {
    const { grpcCall, proof } = openCall;
    const parent = propagation.extract(ROOT_CONTEXT, grpcCall.metadata.getMap());
    const work = (): Promise<unknown> => answer(openCall);
    const isTraced =
      proof !== undefined && (proof.caller.type === "user" || trace.getSpanContext(parent) !== undefined);
    if (isTraced) return inSpan(name, { kind: SpanKind.SERVER, attributes }, work, parent);
    return context.with(ROOT_CONTEXT, work);
  }

  // grpc-js passes `reply` only for a unary method.
  return (grpcCall, reply) => {
    const ended = new LazyAbortController();
    const responses = new ResponseStream(grpcCall, ended);
    const startedAtMs = performance.now();
    grpcCall.on("cancelled", () => ended.abort());

    function finish(code: status): void {
      const wasCancelled = ended.reason !== undefined && code === status.INTERNAL;
      countOne("rpc_calls", { method: name, code: wasCancelled ? "CANCELLED" : status[code] });
      if (reply) recordTimeSince("rpc_duration_seconds", startedAtMs, { method: name });
      ended.abort();
    }

    answerInTrace({ grpcCall, proof: proofOf(grpcCall), ended, responses }).then(
      (response) => {
        finish(status.OK);
        if (reply) reply(null, response);
        else grpcCall.end();
      },
      (error: ApiError) => {
        finish(error.code);
        if (reply) reply(toGrpcStatus(error));
        else void responses.fail(error);
      },
    );
  };
}

/** Has a gRPC server serve one service. It throws if a method has no handler, or no access rule. */
export function addImplementation(
  server: Server,
  { definition, handlers }: Implementation,
  handlerContext: HandlerContext,
): void {
  const wrapped = Object.entries(definition).map(([name, method]) => {
    const handler = handlers[name];
    if (handler?.access === undefined) throw new Error(`${method.path} has no handler with an access rule`);
    return [name, wrap(method, handler, handlerContext)];
  });
  const methods = Object.entries(definition).map(([name, method]) => [name, keepingRequestBytes(method)]);
  server.addService(Object.fromEntries(methods) as ServiceDefinition, Object.fromEntries(wrapped));
}
