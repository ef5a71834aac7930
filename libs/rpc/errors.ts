import { Metadata, type ServiceError, type StatusObject, status } from "@grpc/grpc-js";
import { BadRequest, ErrorInfo } from "../api/generated/google/rpc/error_details.js";
import { Status } from "../api/index.js";

export type Violation = Readonly<{ field: string; description: string }>;

const DETAILS_KEY = "grpc-status-details-bin";
const ERROR_INFO = "type.googleapis.com/google.rpc.ErrorInfo";
const BAD_REQUEST = "type.googleapis.com/google.rpc.BadRequest";
/** Most gRPC libraries drop a call whose trailers pass 8 KiB, and the details travel there in base64. */
const MAX_VIOLATION_BYTES = 3_000;
/** About what protobuf adds to the text of one violation. */
const VIOLATION_OVERHEAD_BYTES = 8;
const MAX_MESSAGE_LENGTH = 800;
/** What grpc-js puts around the cause of a failed connection. */
const GRPC_BOILERPLATE = /^No connection established\. Last error: (Error: )?|\.? Resolution note: ?$/g;

/** The one error that crosses the API, in both directions. */
export class ApiError extends Error {
  readonly code: status;
  /** A constant for programs to test, such as `NAME_TAKEN`. It travels as `ErrorInfo.reason`. */
  readonly reason: string;
  readonly violations: readonly Violation[];

  constructor(code: status, reason: string, message: string, violations: readonly Violation[] = []) {
    super(message);
    this.code = code;
    this.reason = reason;
    this.violations = violations;
  }
}

export function invalidArgument(field: string, description: string): ApiError {
  return new ApiError(status.INVALID_ARGUMENT, "INVALID_REQUEST", `${field}: ${description}`, [{ field, description }]);
}

export function failedPrecondition(reason: string, message: string): ApiError {
  return new ApiError(status.FAILED_PRECONDITION, reason, message);
}

/** Returns as many violations as fit into a call's trailers, and always the first. */
function violationsThatFit(violations: readonly Violation[]): Violation[] {
  const fitting: Violation[] = [];
  let bytes = 0;
  for (const violation of violations) {
    bytes += Buffer.byteLength(violation.field + violation.description) + VIOLATION_OVERHEAD_BYTES;
    if (fitting.length > 0 && bytes > MAX_VIOLATION_BYTES) break;
    fitting.push(violation);
  }
  return fitting;
}

/** Returns an error as a `google.rpc.Status` message. */
export function toRpcStatus({ code, reason, message, violations }: ApiError): Status {
  const info = ErrorInfo.fromPartial({ reason, domain: "oakum" });
  const details = [{ typeUrl: ERROR_INFO, value: Buffer.from(ErrorInfo.encode(info).finish()) }];
  const fieldViolations = violationsThatFit(violations);
  if (fieldViolations.length > 0) {
    const value = Buffer.from(BadRequest.encode(BadRequest.fromPartial({ fieldViolations })).finish());
    details.push({ typeUrl: BAD_REQUEST, value });
  }
  // Cutting the text can leave half a surrogate pair, which the round trip through UTF-8 replaces.
  return { code, message: Buffer.from(message.slice(0, MAX_MESSAGE_LENGTH)).toString(), details };
}

/** Returns the status with which a server ends a call that has failed. */
export function toGrpcStatus(error: ApiError): StatusObject {
  const rpcStatus = toRpcStatus(error);
  const metadata = new Metadata();
  metadata.set(DETAILS_KEY, Buffer.from(Status.encode(rpcStatus).finish()));
  return { code: error.code, details: rpcStatus.message, metadata };
}

/** Returns the ApiError that a server has sent. If its reason is empty, it comes from the transport instead. */
export function fromGrpcError(error: ServiceError, address: string): ApiError {
  const [encoded] = error.metadata?.get(DETAILS_KEY) ?? [];
  const { details } = Buffer.isBuffer(encoded) ? Status.decode(encoded) : Status.create();
  const info = details.find(({ typeUrl }) => typeUrl === ERROR_INFO);
  const badRequest = details.find(({ typeUrl }) => typeUrl === BAD_REQUEST);

  const isUnreachable = info === undefined && error.code === status.UNAVAILABLE;
  const cause = error.details.replace(GRPC_BOILERPLATE, "");
  return new ApiError(
    error.code,
    info ? ErrorInfo.decode(info.value).reason : "",
    isUnreachable ? `cannot reach oakum at ${address}: ${cause}` : error.details,
    badRequest ? BadRequest.decode(badRequest.value).fieldViolations : [],
  );
}
