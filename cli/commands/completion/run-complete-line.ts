// `oakum __complete`, which answers the completion scripts in the format that `scripts.ts` describes.

import type { CommandUnknownOpts } from "@commander-js/extra-typings";
import { printable } from "../../../libs/base/escape.js";
import { complete, type Suggestion } from "./candidates.js";

function formatSuggestion({ word, description }: Suggestion): string {
  return [word, description].filter(Boolean).map(printable).join("\t");
}

export async function run(line: string, _options: unknown, command: CommandUnknownOpts): Promise<void> {
  const program = command.parent ?? command;
  const completion = await complete(program, line);
  const lines = typeof completion === "string" ? [completion] : ["words", ...completion.map(formatSuggestion)];
  process.stdout.write(`${lines.join("\n")}\n`);
}
