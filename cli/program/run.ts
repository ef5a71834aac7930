import { type Command, CommanderError } from "commander";
import { printableLines } from "../../libs/base/escape.js";
import { reportFailure } from "../failure.js";
import { guardStandardStreams } from "../output/standard-streams.js";

/** Commander's own errors repeat the arguments that it does not understand. */
function escapeErrors(command: Command): void {
  command.configureOutput({ outputError: (text, write) => write(printableLines(text)) });
  for (const subcommand of command.commands) escapeErrors(subcommand);
}

export async function runProgram(program: Command): Promise<void> {
  guardStandardStreams();
  escapeErrors(program);
  try {
    await program.parseAsync();
  } catch (error) {
    process.exitCode = error instanceof CommanderError ? (error.exitCode === 0 ? 0 : 2) : reportFailure(error);
  }
}
