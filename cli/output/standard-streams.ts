// Handles a standard output that cannot be written to. The command still runs to its end, so no change is left half
// made.

import { fstatSync, writeFileSync } from "node:fs";
import { codeOf } from "../../libs/base/errors.js";
import { stopper } from "../../libs/base/waiting.js";
import { describeSystemError } from "./system-errors.js";
import { printNote } from "./terminal.js";

const STDOUT_DESCRIPTOR = 1;

const outputStopper = stopper();

/** Aborts once output can no longer be delivered. A command that only watches and prints should then end. */
export const outputEnded: AbortSignal = outputStopper.signal;

/** Node ignores a short write to a file, so a disk that fills up during the last write would go unnoticed. */
function reportShortWrites(): void {
  // Without `bigint`, the result for a pipe stays in a buffer that Node's module loader reads too. The loader then
  // stops following symbolic links, and packages that are linked into node_modules come up empty.
  if (!fstatSync(STDOUT_DESCRIPTOR, { bigint: true }).isFile()) return;
  process.stdout._write = (chunk: Buffer, _encoding, done): void => {
    try {
      writeFileSync(STDOUT_DESCRIPTOR, chunk);
    } catch (error) {
      done(error as Error);
      return;
    }
    done();
  };
}

function onOutputError(error: unknown): void {
  if (outputEnded.aborted) return;
  outputStopper.abort();
  // A reader such as `head` may stop early, and that is not a failure.
  if (codeOf(error) === "EPIPE") return;

  printNote(`error: cannot write the output, so it is incomplete: ${describeSystemError(error)}`);
  process.on("exit", () => {
    process.exitCode = 1;
  });
}

/** Keeps a write error on standard output or standard error from crashing the process. */
export function guardStandardStreams(): void {
  reportShortWrites();
  process.stderr.on("error", () => undefined);
  process.stdout.on("error", onOutputError);
}
