import type { Argument, CommandUnknownOpts, Option } from "@commander-js/extra-typings";
import { findOptionIn, type ParsedLine, parsePartialLine } from "./partial-line.js";
import { splitWords } from "./shell-words.js";
import type { PossibleValues } from "./values.js";

export type Suggestion = Readonly<{ word: string; description: string }>;

/** Either a list of words, or a request that the shell itself complete a path. */
export type Completion = readonly Suggestion[] | "files" | "folders";

/** Loading the API's kinds takes longer than everything else here, and completing a command or an option needs none. */
function loadValues(): Promise<typeof import("./values.js")> {
  return import("./values.js");
}

function startingWith(prefix: string, suggestions: readonly Suggestion[]): Suggestion[] {
  return suggestions.filter(({ word }) => word.startsWith(prefix));
}

function matchValues(prefix: string, values: PossibleValues): Completion {
  if (typeof values === "string") return values;
  const suggestions = values.map((word) => ({ word, description: "" }));
  return startingWith(prefix, suggestions);
}

function completeFlag({ command }: ParsedLine, prefix: string): Suggestion[] {
  const options = command.createHelp().visibleOptions(command);
  const suggestions = options.map(({ long, short, description }) => ({ word: long ?? short ?? "", description }));
  return startingWith(prefix, suggestions);
}

function completeSubcommand({ command }: ParsedLine, prefix: string): Suggestion[] {
  const subcommands = command.createHelp().visibleCommands(command);
  const suggestions = subcommands.map((subcommand) => ({
    word: subcommand.name(),
    description: subcommand.description(),
  }));
  return startingWith(prefix, suggestions);
}

async function completeOptionValue(parsed: ParsedLine, option: Option, prefix: string): Promise<Completion> {
  const { valuesOfOption } = await loadValues();
  return matchValues(prefix, await valuesOfOption(parsed, option));
}

/** Completes a word that begins with a dash. That is a flag, unless it is already of the form `--option=value`. */
async function completeOptionWord(parsed: ParsedLine, word: string): Promise<Completion> {
  const match = word.startsWith("--") ? findOptionIn(parsed.command, word) : undefined;
  if (match?.value === undefined) return completeFlag(parsed, word);
  return completeOptionValue(parsed, match.option, match.value);
}

function nextArgument({ command, operands }: ParsedLine): Argument | undefined {
  const last = command.registeredArguments.at(-1);
  return command.registeredArguments[operands.length] ?? (last?.variadic ? last : undefined);
}

async function completeOperand(parsed: ParsedLine, prefix: string): Promise<Completion> {
  const hasSubcommands = parsed.command.commands.length > 0;
  if (hasSubcommands) return parsed.operands.length === 0 ? completeSubcommand(parsed, prefix) : [];
  if (parsed.asksForHelp) return [];

  const argument = nextArgument(parsed);
  if (argument === undefined) return parsed.optionsEnded ? [] : completeFlag(parsed, prefix);

  const { valuesOfArgument } = await loadValues();
  return matchValues(prefix, await valuesOfArgument(parsed, argument));
}

/** Finds what the last word of a line can become. After `--option=`, it completes only the part after the `=`. */
export async function complete(program: CommandUnknownOpts, line: string): Promise<Completion> {
  const [_programName, ...words] = splitWords(line);
  const lastWord = words.pop() ?? "";
  const parsed = parsePartialLine(program, words);

  const { awaitedOption, optionsEnded } = parsed;
  const mayBeOption = !optionsEnded && (awaitedOption === undefined || awaitedOption.variadic);
  if (mayBeOption && lastWord.startsWith("-")) return completeOptionWord(parsed, lastWord);
  if (awaitedOption) return completeOptionValue(parsed, awaitedOption, lastWord);
  return completeOperand(parsed, lastWord);
}
