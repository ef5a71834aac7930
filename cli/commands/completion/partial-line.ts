// Parses the part of a command line that is before the cursor. It reads words as commander would, but refuses none.

import type { CommandUnknownOpts, Option } from "@commander-js/extra-typings";

/** What the words so far have established. */
export interface ParsedLine {
  /** The innermost command that the words name. */
  command: CommandUnknownOpts;
  /** The words that are arguments of that command. */
  operands: string[];
  /** The last value of each option so far, by the option's name. */
  optionValues: Map<string, string>;
  /** The option of which the next word is a value, if there is one. */
  awaitedOption: Option | undefined;
  /** Whether `--` has been seen. */
  optionsEnded: boolean;
  /** Whether `help` has been seen, which takes only a command's name. */
  asksForHelp: boolean;
}

/** An option, and the value that is attached to it in the same word. */
type OptionMatch = Readonly<{ option: Option; value: string | undefined }>;

function findShortOptionIn(command: CommandUnknownOpts, word: string): OptionMatch | undefined {
  const option = command.options.find(({ short }) => short === word.slice(0, 2));
  if (option === undefined) return undefined;

  const rest = word.slice(2);
  if (rest === "") return { option, value: undefined };
  // After a flag that takes no value, the rest of the word is more flags.
  const takesValue = option.required || option.optional;
  return takesValue ? { option, value: rest } : findOptionIn(command, `-${rest}`);
}

/** Finds the last option in a word such as `-p`, `-pshop`, `-wp` or `--project=shop`. */
export function findOptionIn(command: CommandUnknownOpts, word: string): OptionMatch | undefined {
  const [, flag, value] = /^(--[^=]+)(?:=(.*))?$/s.exec(word) ?? [];
  if (flag === undefined) return findShortOptionIn(command, word);

  const option = command.options.find(({ long }) => long === flag);
  return option && { option, value };
}

function readOptionValue(parsed: ParsedLine, option: Option, word: string): void {
  parsed.optionValues.set(option.name(), word);
  if (!option.variadic) parsed.awaitedOption = undefined;
}

function readOption(parsed: ParsedLine, word: string): void {
  const match = findOptionIn(parsed.command, word);
  if (match?.value !== undefined) parsed.optionValues.set(match.option.name(), match.value);

  const needsValue = match?.option.required && match.value === undefined;
  parsed.awaitedOption = needsValue ? match.option : undefined;
  parsed.optionsEnded = word === "--";
}

function readOperand(parsed: ParsedLine, word: string): void {
  const subcommands = parsed.operands.length === 0 ? parsed.command.commands : [];
  const subcommand = subcommands.find((candidate) => candidate.name() === word || candidate.aliases().includes(word));

  if (subcommand) parsed.command = subcommand;
  else if (subcommands.length > 0 && word === "help") parsed.asksForHelp = true;
  else parsed.operands.push(word);
}

function readWord(parsed: ParsedLine, word: string): void {
  const { awaitedOption } = parsed;
  const looksLikeOption = !parsed.optionsEnded && /^-./.test(word);
  // A variadic option needs one value, and takes more until the next option begins.
  const endsValueList = looksLikeOption && awaitedOption?.variadic && parsed.optionValues.has(awaitedOption.name());

  if (awaitedOption && !endsValueList) readOptionValue(parsed, awaitedOption, word);
  else if (looksLikeOption) readOption(parsed, word);
  else readOperand(parsed, word);
}

export function parsePartialLine(program: CommandUnknownOpts, words: readonly string[]): ParsedLine {
  const parsed: ParsedLine = {
    command: program,
    operands: [],
    optionValues: new Map(),
    awaitedOption: undefined,
    optionsEnded: false,
    asksForHelp: false,
  };
  for (const word of words) readWord(parsed, word);
  return parsed;
}
