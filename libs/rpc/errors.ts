import { Metadata, type ServiceError, type StatusObject, status } from "@grpc/grpc-js";
import { BadRequest, ErrorInfo } from "../api/generated/google/rpc/error_details.js";
import { Status } from "../api/index.js";

export type Violation = Readonly<{ field: string; description: string }>;

const DETAILS_KEY = "grpc-status-details-bin";
const ERROR_INFO = "type.googleapis.com/google.rpc.ErrorInfo";
const BAD_REQUEST = "type.googleapis.com/google.rpc.BadRequest";
/** Most gRPC libraries drop a call whose trailers pass 8 KiB, and the details travel there in base64. */
const VIOLATION_BYTES = 3_000;

/** The one error that crosses the API, in both directions. */
export class ApiError extends Error {
  readonly code: status;
  /** `ErrorInfo.reason`, for programs. */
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

export function toRpcStatus({ code, reason, message, violations }: ApiError): Status {
  const info = ErrorInfo.fromPartial({ reason, domain: "oakum" });
  const details = [{ typeUrl: ERROR_INFO, value: Buffer.from(ErrorInfo.encode(info).finish()) }];
  let bytes = 0;
  const fieldViolations = violations.filter(({ field, description }, index) => {
    bytes += Buffer.byteLength(field + description) + 8;
    return index === 0 || bytes <= VIOLATION_BYTES;
  });
  if (fieldViolations.length > 0) {
    const value = Buffer.from(BadRequest.encode(BadRequest.fromPartial({ fieldViolations })).finish());
    details.push({ typeUrl: BAD_REQUEST, value });
  }
  return { code, message: Buffer.from(message.slice(0, 800)).toString(), details };
}

export function toGrpcStatus(error: ApiError): StatusObject {
  const rpcStatus = toRpcStatus(error);
  const metadata = new Metadata();
  metadata.set(DETAILS_KEY, Buffer.from(Status.encode(rpcStatus).finish()));
  return { code: error.code, details: rpcStatus.message, metadata };
}

/** An error with no reason comes from the transport, not from a service. */
export function fromGrpcError(error: ServiceError, address: string): ApiError {
  const [encoded] = error.metadata?.get(DETAILS_KEY) ?? [];
  const { details } = Buffer.isBuffer(encoded) ? Status.decode(encoded) : Status.create();
  const info = details.find(({ typeUrl }) => typeUrl === ERROR_INFO);
  const badRequest = details.find(({ typeUrl }) => typeUrl === BAD_REQUEST);
  const cause = error.details.replace(
    /^No connection established\. Last error: (Error: )?|\.? Resolution note: ?$/g,
    "",
  );
  return new ApiError(
    error.code,
    info ? ErrorInfo.decode(info.value).reason : "",
    !info && error.code === status.UNAVAILABLE ? `cannot reach oakum at ${address}: ${cause}` : error.details,
    badRequest ? BadRequest.decode(badRequest.value).fieldViolations : [],
  );
}
