import { status } from "@grpc/grpc-js";
import { BadRequest, ErrorInfo } from "../../libs/api/generated/google/rpc/error_details.js";
import type { Status } from "../../libs/api/generated/google/rpc/status.js";
import { ApiError } from "../../libs/rpc/errors.js";

/** The name of a gRPC status code, such as `NOT_FOUND`. */
export type ErrorCode = Exclude<keyof typeof status, "OK">;

/** One problem with a request. `field` is a path in the request, such as `resources[0].spec.class`. */
export type FieldViolation = Readonly<{ field: string; description: string }>;

function nameOfCode(code: number): ErrorCode {
  return (status[code] ?? "UNKNOWN") as ErrorCode;
}

/** A missing detail is returned as no bytes, which decode to an empty message. */
function findDetail(details: Status["details"], typeName: string): Uint8Array {
  return details.find(({ typeUrl }) => typeUrl.endsWith(`/${typeName}`))?.value ?? new Uint8Array();
}

/** The error for a call that was refused or that failed, and for an invalid manifest. */
export class OakumError extends Error {
  override readonly name = "OakumError";
  readonly code: ErrorCode;
  /** The service's reason, such as `IN_USE`. It is empty if the connection failed, and so no service answered. */
  readonly reason: string;
  readonly violations: readonly FieldViolation[];

  constructor(code: ErrorCode, reason: string, message: string, violations: readonly FieldViolation[] = []) {
    super(message);
    this.code = code;
    this.reason = reason;
    this.violations = violations.map(({ field, description }) => ({ field, description }));
  }

  /** Converts the `error` of one item in the response to a batch call. */
  static fromStatus({ code, message, details }: Status): OakumError {
    const { reason } = ErrorInfo.decode(findDetail(details, "google.rpc.ErrorInfo"));
    const { fieldViolations } = BadRequest.decode(findDetail(details, "google.rpc.BadRequest"));
    return new OakumError(nameOfCode(code), reason, message, fieldViolations);
  }
}

/** Converts a failed call's error to an `OakumError`. Other errors, such as an abort reason, are returned unchanged. */
export function toPublicError(error: unknown): unknown {
  if (!(error instanceof ApiError)) return error;
  return new OakumError(nameOfCode(error.code), error.reason, error.message, error.violations);
}

export function hasReason(error: unknown, reason: string): error is OakumError {
  return error instanceof OakumError && error.reason === reason;
}

export function hasCode(error: unknown, code: ErrorCode): error is OakumError {
  return error instanceof OakumError && error.code === code;
}
