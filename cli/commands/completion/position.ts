import type { Command, Option } from "commander";

/** What the words before the cursor have settled. */
export interface Position {
  command: Command;
  operands: string[];
  /** The last value of each option so far, by the option's name. */
  values: Map<string, string>;
  /** The option that the next word is a value of. */
  awaited: Option | undefined;
  /** True after `--`. */
  optionsEnded: boolean;
  /** True after `help`, which takes only a command's name. */
  asksForHelp: boolean;
}

/** The option in a word such as `-p`, `-pshop`, `-wp` or `--project=shop`, and the value that is attached to it. */
export function optionIn(command: Command, word: string): Readonly<{ option: Option; value?: string }> | undefined {
  const [, long, attached] = /^(--[^=]+)(?:=(.*))?$/s.exec(word) ?? [];
  const option = command.options.find((each) => (long ? each.long === long : each.short === word.slice(0, 2)));
  if (option === undefined) return undefined;
  const value = long ? attached : word.slice(2) || undefined;
  if (value === undefined) return { option };
  return long || option.required || option.optional ? { option, value } : optionIn(command, `-${value}`);
}

/** Reads words as commander would, but never refuses any. */
export function positionAfter(program: Command, words: readonly string[]): Position {
  const at: Position = {
    command: program,
    operands: [],
    values: new Map(),
    awaited: undefined,
    optionsEnded: false,
    asksForHelp: false,
  };
  for (const word of words) {
    const isOption = !at.optionsEnded && /^-./.test(word);
    const mayBeCommand = at.operands.length === 0 && at.command.commands.length > 0;
    const subcommand =
      mayBeCommand && at.command.commands.find((each) => [each.name(), ...each.aliases()].includes(word));
    if (at.awaited && !(isOption && at.values.has(at.awaited.name()) && at.awaited.variadic)) {
      at.values.set(at.awaited.name(), word);
      if (!at.awaited.variadic) at.awaited = undefined;
    } else if (isOption) {
      const { option, value } = optionIn(at.command, word) ?? {};
      if (option && value !== undefined) at.values.set(option.name(), value);
      at.awaited = option?.required && value === undefined ? option : undefined;
      at.optionsEnded = word === "--";
    } else if (subcommand) at.command = subcommand;
    else if (mayBeCommand && word === "help") at.asksForHelp = true;
    else at.operands.push(word);
  }
  return at;
}
