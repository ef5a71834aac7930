// Everything that these functions print is escaped, so text from a host or a manifest cannot control the terminal.

import { printable } from "../../libs/base/escape.js";

function writeLines(stream: NodeJS.WriteStream, lines: readonly string[]): void {
  if (lines.length > 0) stream.write(`${lines.map(printable).join("\n")}\n`);
}

/** Prints a command's result on standard output. */
export function print(...lines: string[]): void {
  writeLines(process.stdout, lines);
}

/** Like `print`, for a list that may be too long to spread into arguments. */
export function printLines(lines: readonly string[]): void {
  writeLines(process.stdout, lines);
}

/** Prints progress or advice on standard error. */
export function printNote(...lines: string[]): void {
  writeLines(process.stderr, lines);
}

export function warn(warnings: readonly string[]): void {
  printNote(...warnings.map((warning) => `warning: ${warning}`));
}

/** Lays out rows of cells as lines with aligned columns. */
export function table(cells: readonly (readonly string[])[]): string[] {
  // An escape sequence is wider than the character that it replaces, so the cells are escaped before they are measured.
  const rows = cells.map((row) => row.map(printable));

  const widths: number[] = [];
  for (const row of rows) {
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, cell.length);
  }

  return rows.map((row) => {
    const padded = row.map((cell, column) => cell.padEnd(widths[column] ?? 0));
    return padded.join("  ").trimEnd();
  });
}

/** Lays out sections as two columns, with each title beside its first line. Sections without lines are left out. */
export function titledSections(linesByTitle: Readonly<Record<string, readonly string[]>>): string[] {
  const rows = Object.entries(linesByTitle).flatMap(([title, lines]) =>
    lines.map((line, index) => [index === 0 ? title : "", line]),
  );
  return table(rows);
}
