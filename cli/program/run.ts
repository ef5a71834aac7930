import { type Command, CommanderError } from "commander";
import { reportFailure } from "../failure.js";

export async function runProgram(program: Command): Promise<void> {
  // A reader such as `head` may stop early, which is no failure.
  process.stdout.on("error", (error: NodeJS.ErrnoException) => process.exit(error.code === "EPIPE" ? 0 : 1));
  process.stderr.on("error", () => undefined);
  try {
    await program.parseAsync();
  } catch (error) {
    process.exitCode = error instanceof CommanderError ? (error.exitCode === 0 ? 0 : 2) : reportFailure(error);
  }
}
