#!/usr/bin/env node
import { CommanderError } from "commander";
import { reportFailure } from "./failure.js";
import { buildProgram } from "./program.js";

// A reader such as `head` may stop early, which is no failure.
process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 0 : 1));
process.stderr.on("error", () => undefined);

try {
  await buildProgram().parseAsync();
} catch (error) {
  process.exitCode = error instanceof CommanderError ? (error.exitCode === 0 ? 0 : 2) : reportFailure(error);
}
