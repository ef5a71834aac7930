import { UsageError } from "../../base/errors.js";
import { compareText } from "../../base/order.js";
import type { Problem } from "./field.js";

/** Line and column count from 1. */
export type Position = Readonly<{ file: string; line: number; column: number }>;
export type ManifestProblem = Readonly<{ at: Position; field: string; message: string }>;
export type Source = Readonly<{ file: string; bytes: Uint8Array }>;

export function formatProblem({ at, field, message }: ManifestProblem): string {
  return `${at.file}:${at.line}:${at.column}: ${field || "document"}: ${message}`;
}

/** Reads the server's objections to an apply. */
export function problemsFrom(violations: readonly Readonly<{ field: string; description: string }>[]): Problem[] {
  return violations.flatMap(({ field, description }) => {
    const [, index, path = ""] = /^resources\[(\d+)\]\.?(.*)$/s.exec(field) ?? [];
    return index === undefined ? [] : [{ index: Number(index), path, message: description }];
  });
}

const MAX_PROBLEMS_SHOWN = 200;

/** Its message has one line for each problem, in the order of the files. */
export class InvalidManifestError extends UsageError {
  constructor(problems: readonly ManifestProblem[], untold = 0) {
    const inOrder = [...problems].sort(
      ({ at: a }, { at: b }) => compareText(a.file, b.file) || a.line - b.line || a.column - b.column,
    );
    const lines = [...new Set(inOrder.map(formatProblem))];
    const hidden = untold + Math.max(0, lines.length - MAX_PROBLEMS_SHOWN);
    super([...lines.slice(0, MAX_PROBLEMS_SHOWN), ...(hidden > 0 ? [`and ${hidden} more`] : [])].join("\n"));
  }
}

function encodingOf([first, second]: Uint8Array): string {
  // With no byte-order mark, UTF-16 shows in the zero half of its first character.
  if ((first === 0xff && second === 0xfe) || (first && second === 0)) return "utf-16le";
  if ((first === 0xfe && second === 0xff) || (first === 0 && second)) return "utf-16be";
  return "utf-8";
}

/** The text with plain line feeds and no byte-order marks, or where it stops being text. */
export function decodeSource({ file, bytes }: Source): string | ManifestProblem {
  const encoding = encodingOf(bytes);
  const problemAt = (text: string, offset: number): ManifestProblem => {
    const lines = text.slice(0, offset).split("\n");
    const at = { file, line: lines.length, column: (lines.at(-1)?.length ?? 0) + 1 };
    return { at, field: "", message: `this is not ${encoding.toUpperCase()} text; save the file as UTF-8` };
  };
  let text: string;
  try {
    text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    const lossy = new TextDecoder(encoding).decode(bytes);
    return problemAt(lossy, lossy.indexOf("\uFFFD"));
  }
  if (text.includes("\0")) return problemAt(text, text.indexOf("\0"));
  // Files that were joined with `cat` keep their marks, at the start of a line.
  return text.replace(/\r\n?/g, "\n").replaceAll("\n\uFEFF", "\n");
}
