// Formats a plan as a comment for a pull request.

import type { Change } from "../../../libs/api/index.js";
import { printable } from "../../../libs/base/escape.js";
import { count } from "../../../libs/base/text.js";
import { describeChanges } from "../../output/changes.js";

/** GitHub refuses a comment of more than 65,536 characters, and a comment has up to two blocks. */
const MAX_BLOCK_CHARACTERS = 28_000;
const MIN_FENCE_LENGTH = 3;

function takeLinesThatFit(lines: readonly string[]): string[] {
  const taken: string[] = [];
  let room = MAX_BLOCK_CHARACTERS;
  for (const line of lines) {
    room -= line.length + 1;
    if (room <= 0) break;
    taken.push(line);
  }
  return taken;
}

/** The fence is longer than any run of backticks in the text, so that text from users cannot end the block. */
function fenceFor(text: string): string {
  let length = MIN_FENCE_LENGTH;
  for (const [backticks] of text.matchAll(/`+/g)) length = Math.max(length, backticks.length + 1);
  return "`".repeat(length);
}

function codeBlock(language: string, lines: readonly string[]): string[] {
  const shown = takeLinesThatFit(lines.map(printable));
  const fence = fenceFor(shown.join("\n"));
  const block = ["", fence + language, ...shown, fence];

  const omittedCount = lines.length - shown.length;
  if (omittedCount > 0) block.push("", `${count(omittedCount, "more line")} left out.`);
  return block;
}

export function formatPlanAsMarkdown(changes: readonly Change[], warnings: readonly string[]): string[] {
  // The description ends with a blank line and the total, which becomes the heading.
  const description = describeChanges(changes);
  const lines = [`### oakum plan: ${description.at(-1)}`];
  if (changes.length > 0) lines.push(...codeBlock("diff", description.slice(0, -2)));
  if (warnings.length > 0) lines.push("", "Warnings:", ...codeBlock("", warnings));
  return lines;
}

export function formatRefusalAsMarkdown(problems: readonly string[]): string[] {
  return ["### oakum plan: it would be refused.", ...codeBlock("", problems)];
}
