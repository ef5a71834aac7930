import type { Command } from "commander";
import { optionIn, type Position, positionAfter } from "./position.js";
import type { Values } from "./values.js";
import { splitWords } from "./words.js";

export type Candidate = Readonly<{ word: string; description: string }>;
export type Completion = readonly Candidate[] | "files" | "folders";

/** Loading the API's kinds takes longer than all the rest, and commands and options do without. */
const values = () => import("./values.js");

const startingWith = (typed: string, all: readonly Candidate[]): Candidate[] =>
  all.filter(({ word }) => word.startsWith(typed));

function matching(typed: string, all: Values): Completion {
  if (typeof all === "string") return all;
  return startingWith(
    typed,
    all.map((word) => ({ word, description: "" })),
  );
}

function optionsOf({ command }: Position): Candidate[] {
  return command
    .createHelp()
    .visibleOptions(command)
    .map(({ long, short, description }) => ({ word: long ?? short ?? "", description }));
}

function commandsOf({ command }: Position): Candidate[] {
  return command
    .createHelp()
    .visibleCommands(command)
    .map((each) => ({ word: each.name(), description: each.description() }));
}

/** What the last word of a line can become. After `--option=`, that is the part behind the sign. */
export async function complete(program: Command, line: string): Promise<Completion> {
  const words = splitWords(line).slice(1);
  const typed = words.pop() ?? "";
  const at = positionAfter(program, words);
  if (typed.startsWith("-") && !at.optionsEnded && (at.awaited === undefined || at.awaited.variadic)) {
    const { option, value } = (typed.startsWith("--") && optionIn(at.command, typed)) || {};
    if (option && value !== undefined) return matching(value, await (await values()).optionValues(at, option));
    return startingWith(typed, optionsOf(at));
  }
  if (at.awaited) return matching(typed, await (await values()).optionValues(at, at.awaited));
  if (at.command.commands.length > 0 && at.operands.length === 0) return startingWith(typed, commandsOf(at));
  if (at.asksForHelp || at.command.commands.length > 0) return [];
  const last = at.command.registeredArguments.at(-1);
  const argument = at.command.registeredArguments[at.operands.length] ?? (last?.variadic ? last : undefined);
  if (argument) return matching(typed, await (await values()).argumentValues(at, argument));
  return at.optionsEnded ? [] : startingWith(typed, optionsOf(at));
}
