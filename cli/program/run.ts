import { CommanderError, type CommandUnknownOpts } from "@commander-js/extra-typings";
import { EXIT_STATUS, reportFailure } from "../failure.js";
import { guardStandardStreams } from "../output/standard-streams.js";

/** Runs the command that this process's arguments name, reports any failure, and sets the exit status. */
export async function runProgram(program: CommandUnknownOpts): Promise<void> {
  guardStandardStreams();
  try {
    await program.parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) {
      // Commander has already printed its message. It also throws after it has printed help or the version.
      process.exitCode = error.exitCode === 0 ? EXIT_STATUS.success : EXIT_STATUS.invalidInput;
    } else {
      process.exitCode = reportFailure(error);
    }
  }
}
