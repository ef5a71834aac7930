import type { CommandUnknownOpts } from "@commander-js/extra-typings";

export type CommandExample = Readonly<{ purpose: string; line: string }>;

const examplesByCommand = new WeakMap<CommandUnknownOpts, readonly CommandExample[]>();

/**
 * Adds examples to the end of a command's help, and to its section of the command reference. A test parses them all.
 */
export function addExamples(command: CommandUnknownOpts, linesByPurpose: Readonly<Record<string, string>>): void {
  const examples = Object.entries(linesByPurpose).map(([purpose, line]) => ({ purpose, line }));
  examplesByCommand.set(command, examples);

  const paragraphs = examples.map(({ purpose, line }) => `  # ${purpose}\n  ${line}`);
  command.addHelpText("after", `\nExamples:\n${paragraphs.join("\n\n")}`);
}

export function examplesOf(command: CommandUnknownOpts): readonly CommandExample[] {
  return examplesByCommand.get(command) ?? [];
}
