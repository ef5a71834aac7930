import { messageOf, UsageError } from "../libs/base/errors.js";
import { printableLines } from "../libs/base/escape.js";
import { InvalidManifestError } from "../libs/model/manifest/source.js";

/** Thrown when a command stops waiting. The server usually goes on working. */
export class TimeoutError extends Error {}

export const EXIT_STATUS = { success: 0, failure: 1, invalidInput: 2, timeout: 3, planHasChanges: 4 } as const;

/**
 * gRPC's INVALID_ARGUMENT, by name as the SDK reports it and by number as the libraries do. The error classes are not
 * imported, so that commands without a server need not load gRPC.
 */
const INVALID_ARGUMENT_CODES: readonly unknown[] = ["INVALID_ARGUMENT", 3];

function exitStatusOf(error: unknown): number {
  const code = (error as { code?: unknown } | undefined)?.code;
  if (error instanceof UsageError || INVALID_ARGUMENT_CODES.includes(code)) return EXIT_STATUS.invalidInput;
  return error instanceof TimeoutError ? EXIT_STATUS.timeout : EXIT_STATUS.failure;
}

/** Prints an error on standard error, and returns the exit status that it calls for. */
export function reportFailure(error: unknown): number {
  const message = printableLines(messageOf(error));
  // A manifest's problems begin with FILE:LINE:COLUMN, and are printed without a prefix.
  console.error(error instanceof InvalidManifestError ? message : `error: ${message}`);
  return exitStatusOf(error);
}
