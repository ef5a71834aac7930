import type { Command } from "commander";

/** Comes after all other commands. */
export function addToolCommands(program: Command): void {
  program.showSuggestionAfterError();
}
