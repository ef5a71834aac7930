import type { Change } from "../../libs/api/index.js";
import { printable } from "../../libs/base/escape.js";
import { count } from "../../libs/base/text.js";
import { describeChanges } from "./changes.js";

/** GitHub refuses a comment of more than 65,536 characters. */
const MAX_CHARACTERS = 28_000;

/** Users' text stays inside a fence that is longer than any run of backticks in it. */
function block(language: string, lines: readonly string[]): string[] {
  let room = MAX_CHARACTERS;
  const shown = lines.map(printable).filter((line) => {
    room -= line.length + 1;
    return room > 0;
  });
  const longest = [...shown.join("\n").matchAll(/`+/g)].reduce((most, [run]) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  const hidden = lines.length - shown.length;
  return [
    "",
    fence + language,
    ...shown,
    fence,
    ...(hidden > 0 ? ["", `${count(hidden, "more line")} left out.`] : []),
  ];
}

/** A plan as a review comment. */
export function markdownOf(changes: readonly Change[], warnings: readonly string[]): string[] {
  const lines = describeChanges(changes);
  return [
    `### oakum plan: ${lines.at(-1)}`,
    ...(changes.length > 0 ? block("diff", lines.slice(0, -2)) : []),
    ...(warnings.length > 0 ? ["", "Warnings:", ...block("", warnings)] : []),
  ];
}

export function markdownOfProblems(problems: readonly string[]): string[] {
  return ["### oakum plan: it would be refused.", ...block("", problems)];
}
