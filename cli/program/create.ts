import { Command, type CommandUnknownOpts } from "@commander-js/extra-typings";
import { printableLines } from "../../libs/base/escape.js";
import { release } from "../../libs/base/package-files.js";

/** Commander passes no settings on to a command that was built separately, so each one is configured here. */
function configureErrors(command: CommandUnknownOpts): void {
  // Commander then throws instead of exiting, and `runProgram` chooses the exit status.
  command.exitOverride();
  // Commander's errors repeat the arguments that it does not understand, which may contain control characters.
  command.configureOutput({ outputError: (text, write) => write(printableLines(text)) });
  for (const subcommand of command.commands) configureErrors(subcommand);
}

/** Builds the root command. Its help lists the commands in the given order, except those that begin with `__`. */
export function createProgram(description: string, commands: readonly CommandUnknownOpts[]): CommandUnknownOpts {
  const program = new Command("oakum").description(description).version(release());
  for (const command of commands) program.addCommand(command, { hidden: command.name().startsWith("__") });
  configureErrors(program);
  return program;
}
