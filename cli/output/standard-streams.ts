// What happens when standard output cannot be written. The command always runs to its end, so no change is left half made.
import { fstatSync, writeFileSync } from "node:fs";
import { codeOf, messageOf } from "../../libs/base/errors.js";
import { stopper } from "../../libs/base/waiting.js";
import { tell } from "./terminal.js";

const STDOUT = 1;

const ending = stopper();

/** Aborts once output can no longer be delivered. A command that only follows and prints should end then. */
export const outputEnded: AbortSignal = ending.signal;

/** Node ignores a short write to a file, so a disk that fills up within the last write would go unnoticed. */
function writeFilesWhole(): void {
  if (!fstatSync(STDOUT).isFile()) return;
  process.stdout._write = (chunk: Buffer, _, done): void => {
    try {
      writeFileSync(STDOUT, chunk);
    } catch (error) {
      done(error as Error);
      return;
    }
    done();
  };
}

export function guardStandardStreams(): void {
  writeFilesWhole();
  process.stderr.on("error", () => undefined);
  process.stdout.on("error", (error) => {
    if (outputEnded.aborted) return;
    ending.abort();
    // A reader such as `head` may stop early, which is no failure.
    if (codeOf(error) === "EPIPE") return;
    tell(`error: cannot write the output, so it is incomplete: ${messageOf(error).split(",")[0]}`);
    process.on("exit", () => {
      process.exitCode = 1;
    });
  });
}
