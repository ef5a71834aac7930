import type { Command } from "commander";
import { printable } from "../../../libs/base/escape.js";
import { complete } from "./candidates.js";
import { SCRIPTS, type Shell } from "./scripts.js";

export function printScript(shell: Shell): void {
  process.stdout.write(SCRIPTS[shell]);
}

/** Answers a script's question. */
export async function printCandidates(program: Command, line: string): Promise<void> {
  const found = await complete(program, line);
  const lines =
    typeof found === "string"
      ? [found]
      : [
          "words",
          ...found.map(({ word, description }) => [word, description].filter(Boolean).map(printable).join("\t")),
        ];
  process.stdout.write(`${lines.join("\n")}\n`);
}
