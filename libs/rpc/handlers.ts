import {
  type Server,
  type ServerDuplexStream,
  type ServiceDefinition,
  type sendUnaryData,
  status,
} from "@grpc/grpc-js";
import { propagation, ROOT_CONTEXT, SpanKind } from "@opentelemetry/api";
import { codeOf, messageOf } from "../base/errors.js";
import { stopper } from "../base/waiting.js";
import { actorName, type Identity, parseIdentity } from "../pki/identity.js";
import { ConflictError, LeaseLostError } from "../store/writes.js";
import type { Logger } from "../telemetry/log.js";
import { inSpan } from "../telemetry/spans.js";
import { type Access, authorise } from "./access.js";
import { ApiError, toGrpcStatus } from "./errors.js";
import { type Definition, type Method, ON_BEHALF_OF, type RequestOf, type ResponseOf } from "./methods.js";

export type Call = Readonly<{
  /** Undefined on the public listener. */
  caller: Identity | undefined;
  actor: string;
  /** Aborts when the call ends, for whatever reason. */
  signal: AbortSignal;
}>;
/** Resolves once the message is on its way, so a client that stops reading holds up only its own handler. */
export type Send<Response> = (response: Response) => Promise<void>;

export type Unary<Request, Response> = Readonly<{
  access: Access;
  handle(request: Request, call: Call): Promise<Response>;
}>;
export type Streaming<Request, Response> = Readonly<{
  access: Access;
  handle(request: Request, call: Call, send: Send<Response>): Promise<void>;
}>;
export type Handlers<D extends Definition> = {
  [Name in keyof D]: D[Name]["requestStream"] extends true
    ? Streaming<AsyncIterable<RequestOf<D[Name]>>, ResponseOf<D[Name]>>
    : D[Name]["responseStream"] extends true
      ? Streaming<RequestOf<D[Name]>, ResponseOf<D[Name]>>
      : Unary<RequestOf<D[Name]>, ResponseOf<D[Name]>>;
};

type AnyHandler = Readonly<{
  access: Access;
  handle(request: unknown, call: Call, send: Send<unknown>): Promise<unknown>;
}>;
export type Implementation = Readonly<{ definition: Definition; handlers: Readonly<Record<string, AnyHandler>> }>;
type GrpcCall = ServerDuplexStream<unknown, unknown> & { request?: unknown };

export function implement<D extends Definition>(definition: D, handlers: Handlers<D>): Implementation {
  return { definition, handlers: handlers as Implementation["handlers"] };
}

/** Connection failures of the driver and the system, and Postgres's classes for shutdown and lost connections. */
const DATABASE_OUTAGE = /^(CONNECT|ECONN|EPIPE|ETIMEDOUT|57P0|08)/;

export function toApiError(error: unknown): ApiError {
  if (error instanceof ApiError) return error;
  if (error instanceof ConflictError) return new ApiError(status.ABORTED, "CONFLICT", `${error.message}; try again`);
  if (error instanceof LeaseLostError) return new ApiError(status.UNAVAILABLE, "NOT_LEADING", error.message);
  if (
    DATABASE_OUTAGE.test(codeOf(error) ?? "") ||
    (error as NodeJS.ErrnoException | undefined)?.syscall === "connect"
  ) {
    return new ApiError(status.UNAVAILABLE, "DATABASE_UNAVAILABLE", "oakum cannot reach its database; try again");
  }
  return new ApiError(status.INTERNAL, "INTERNAL", messageOf(error));
}

function sender(grpcCall: GrpcCall, signal: AbortSignal): Send<unknown> {
  return (response) =>
    new Promise((resolve) => {
      if (signal.aborted) return resolve();
      const finish = (): void => {
        signal.removeEventListener("abort", finish);
        resolve();
      };
      signal.addEventListener("abort", finish);
      grpcCall.write(response, finish);
    });
}

/** Puts the access rule, a span, a log line and error details around one method. */
function wrap(
  method: Method,
  handler: AnyHandler,
  log: Logger,
): (call: GrpcCall, reply?: sendUnaryData<unknown>) => void {
  const name = method.path.slice(1);
  const [service, methodName] = name.split("/");
  const attributes = { "rpc.system": "grpc", "rpc.service": service, "rpc.method": methodName };

  async function answer(grpcCall: GrpcCall, signal: AbortSignal): Promise<unknown> {
    const peer = parseIdentity(grpcCall.getAuthContext()?.sslPeerCertificate?.subjectaltname ?? "");
    const [relayed] = peer?.type === "service" ? grpcCall.metadata.get(ON_BEHALF_OF) : [];
    const caller = relayed ? parseIdentity(`URI:${relayed}`) : peer;
    const actor = caller ? actorName(caller) : "anonymous";
    try {
      authorise(handler.access, caller, methodName ?? name);
      const request = method.requestStream ? grpcCall.iterator({ destroyOnReturn: false }) : grpcCall.request;
      const response = await handler.handle(request, { caller, actor, signal }, sender(grpcCall, signal));
      log.debug({ method: name, actor }, "call answered");
      return response;
    } catch (cause) {
      const error = toApiError(cause);
      const level = error.code === status.INTERNAL && !signal.aborted ? "error" : "debug";
      log[level]({ method: name, actor, code: status[error.code], error: messageOf(cause) }, "call failed");
      throw error;
    }
  }

  return (grpcCall, reply) => {
    const ended = stopper();
    grpcCall.on("cancelled", () => ended.abort());
    const parent = propagation.extract(ROOT_CONTEXT, grpcCall.metadata.getMap());
    inSpan(name, { kind: SpanKind.SERVER, attributes }, () => answer(grpcCall, ended.signal), parent).then(
      (response) => {
        ended.abort();
        if (reply) reply(null, response);
        else grpcCall.end();
      },
      (error: ApiError) => {
        ended.abort();
        if (reply) reply(toGrpcStatus(error));
        else grpcCall.emit("error", toGrpcStatus(error));
      },
    );
  };
}

export function addImplementation(server: Server, { definition, handlers }: Implementation, log: Logger): void {
  const wrapped = Object.entries(definition).map(([name, method]) => {
    const handler = handlers[name];
    if (handler?.access === undefined) throw new Error(`${method.path} has no handler with an access rule`);
    return [name, wrap(method, handler, log)];
  });
  server.addService(definition as ServiceDefinition, Object.fromEntries(wrapped));
}
