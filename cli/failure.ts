import { messageOf, UsageError } from "../libs/base/errors.js";
import { printableLines } from "../libs/base/escape.js";
import { InvalidManifestError } from "../libs/model/manifest/source.js";

export class TimeoutError extends Error {}

/** gRPC's INVALID_ARGUMENT, by number, so that commands with no server need not load gRPC. */
const INVALID_ARGUMENT = 3;

/** Says what went wrong, and returns the exit status. */
export function reportFailure(error: unknown): number {
  const message = printableLines(messageOf(error));
  console.error(error instanceof InvalidManifestError ? message : `error: ${message}`);
  if (error instanceof UsageError || (error as { code?: unknown } | undefined)?.code === INVALID_ARGUMENT) return 2;
  return error instanceof TimeoutError ? 3 : 1;
}
