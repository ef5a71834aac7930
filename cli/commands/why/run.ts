import { type Cause, Wait } from "../../../libs/api/index.js";
import { printMessage } from "../../../libs/model/manifest/print.js";
import { withServer } from "../../client/connect.js";
import { kindArgument } from "../../client/resources.js";
import { age } from "../../output/columns.js";
import { printData } from "../../output/formats.js";
import { print, printLines } from "../../output/terminal.js";
import type { WhyOptions } from "./command.js";

const INDENT = "   ";

/** Formats one node of the tree of causes, with its remedy and its machine's console below it. */
function describeCause({ depth, wait = Wait.create(), console }: Cause): string[] {
  const { subject, reason, message, release: remedy, since } = wait;
  const branch = depth > 0 ? `${INDENT.repeat(depth - 1)}└─ ` : "";
  const duration = since ? ` for ${age(since)}` : "";

  const lines = [`${branch}${subject?.kind} ${subject?.name}: ${reason}${duration}: ${message}`];
  const indent = INDENT.repeat(depth + 1);
  if (remedy) lines.push(`${indent}to release it: ${remedy}`);
  if (console)
    lines.push(`${indent}its console ends with:`, ...console.split("\n").map((line) => `${indent}| ${line}`));
  return lines;
}

export async function run(kindWord: string, name: string, { project, output }: WhyOptions): Promise<void> {
  const kind = kindArgument(kindWord);
  const response = await withServer("why", ({ system }) => system.why({ kind: kind.name, get: { project, name } }));

  if (output) printData(printMessage("oakum.system.v1.WhyResponse", response), output);
  else if (response.items.length === 0) print(`${kind.name} ${name} waits for nothing.`);
  else printLines(response.items.flatMap(describeCause));
}
