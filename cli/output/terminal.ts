import { createInterface } from "node:readline/promises";
import { UsageError } from "../../libs/base/errors.js";
import { printable } from "../../libs/base/escape.js";

/** Results go to standard output. */
export function print(...lines: string[]): void {
  if (lines.length > 0) process.stdout.write(`${lines.map(printable).join("\n")}\n`);
}

/** Progress and advice go to standard error. */
export function tell(...lines: string[]): void {
  if (lines.length > 0) process.stderr.write(`${lines.map(printable).join("\n")}\n`);
}

export function warn(warnings: readonly string[]): void {
  tell(...warnings.map((warning) => `warning: ${warning}`));
}

export function table(cells: readonly (readonly string[])[]): string[] {
  // An escape is wider than its character, so the columns are measured afterwards.
  const rows = cells.map((row) => row.map(printable));
  const widths: number[] = [];
  for (const row of rows)
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, cell.length);
  return rows.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join("  ")
      .trimEnd(),
  );
}

export function canAsk(): boolean {
  return process.stdin.isTTY === true && process.stderr.isTTY === true;
}

/** Anything but a yes, the end of input included, is a no. */
export async function confirm(question: string): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const closed = new Promise<string>((resolve) => terminal.once("close", () => resolve("")));
  const answer = await Promise.race([terminal.question(`${printable(question)} [y/N] `).catch(() => ""), closed]);
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}

/** Throws unless the user agrees. `done` ends the sentence "nothing was …". */
export async function requireConsent(question: string, done: string): Promise<void> {
  if (!canAsk()) throw new UsageError(`nothing was ${done}, as there is no terminal to ask on; pass --yes`);
  if (!(await confirm(question))) throw new Error(`nothing was ${done}`);
}
