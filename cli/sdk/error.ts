import { status } from "@grpc/grpc-js";
import { BadRequest, ErrorInfo } from "../../libs/api/generated/google/rpc/error_details.js";
import type { Status } from "../../libs/api/generated/google/rpc/status.js";
import { ApiError } from "../../libs/rpc/errors.js";

/** The name of a gRPC status code, such as `NOT_FOUND`. */
export type ErrorCode = Exclude<keyof typeof status, "OK">;
/** `field` is a path in the request, such as `resources[0].spec.class`. */
export type FieldViolation = Readonly<{ field: string; description: string }>;

const nameOf = (code: number): ErrorCode => (status[code] ?? "UNKNOWN") as ErrorCode;

/** A refused or failed call, or an invalid manifest. */
export class OakumError extends Error {
  override readonly name = "OakumError";
  readonly code: ErrorCode;
  /** Such as `IN_USE`. Empty if the connection failed, and not the service. */
  readonly reason: string;
  readonly violations: readonly FieldViolation[];

  constructor(code: ErrorCode, reason: string, message: string, violations: readonly FieldViolation[] = []) {
    super(message);
    this.code = code;
    this.reason = reason;
    this.violations = violations.map(({ field, description }) => ({ field, description }));
  }

  /** Reads the `error` of one item in the answer to a batch. */
  static fromStatus({ code, message, details }: Status): OakumError {
    const detail = (type: string): Uint8Array =>
      details.find(({ typeUrl }) => typeUrl.endsWith(`/${type}`))?.value ?? new Uint8Array();
    const { reason } = ErrorInfo.decode(detail("google.rpc.ErrorInfo"));
    const { fieldViolations } = BadRequest.decode(detail("google.rpc.BadRequest"));
    return new OakumError(nameOf(code), reason, message, fieldViolations);
  }
}

/** Leaves other errors, such as a signal's reason, as they are. */
export function toPublicError(error: unknown): unknown {
  if (!(error instanceof ApiError)) return error;
  return new OakumError(nameOf(error.code), error.reason, error.message, error.violations);
}
