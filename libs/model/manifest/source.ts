// A manifest file's bytes, their decoding, and the problems that are reported at places in it.
import { isUtf8 } from "node:buffer";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { UsageError } from "../../base/errors.js";
import { compareText } from "../../base/order.js";
import type { Problem } from "./field.js";

/** A place in a file. The line and the column count from 1. */
export type Position = Readonly<{ file: string; line: number; column: number }>;
export type ManifestProblem = Readonly<{ at: Position; field: string; message: string }>;
export type Source = Readonly<{
  file: string;
  bytes: Uint8Array;
  /** Reads a file at or below this one's folder, by its relative path. Text from elsewhere than a folder has none. */
  readBeside?: (path: string) => Promise<Uint8Array>;
}>;

export function formatProblem({ at, field, message }: ManifestProblem): string {
  return `${at.file}:${at.line}:${at.column}: ${field || "document"}: ${message}`;
}

/** Converts the field violations with which a server has refused an apply. */
export function problemsFrom(violations: readonly Readonly<{ field: string; description: string }>[]): Problem[] {
  return violations.flatMap(({ field, description }) => {
    const [, index, path = ""] = /^resources\[(\d+)\]\.?(.*)$/s.exec(field) ?? [];
    return index === undefined ? [] : [{ index: Number(index), path, message: description }];
  });
}

const MAX_PROBLEMS_SHOWN = 200;

function byPosition({ at: a }: ManifestProblem, { at: b }: ManifestProblem): number {
  return compareText(a.file, b.file) || a.line - b.line || a.column - b.column;
}

/** An error whose message has one line for each problem, in the order of the files. */
export class InvalidManifestError extends UsageError {
  /** `omitted` is the number of further problems that a server had no room to report. */
  constructor(problems: readonly ManifestProblem[], omitted = 0) {
    const lines = [...new Set(problems.toSorted(byPosition).map(formatProblem))];
    const shown = lines.slice(0, MAX_PROBLEMS_SHOWN);
    const hidden = omitted + lines.length - shown.length;
    if (hidden > 0) shown.push(`and ${hidden} more`);
    super(shown.join("\n"));
  }
}

/** Returns a file's text with line feeds as its line ends, or the place at which the file stops being text. */
export function decodeSource({ file, bytes }: Source): string | ManifestProblem {
  // This is the WHATWG "decode" algorithm: UTF-8, unless a byte-order mark says otherwise.
  const text = legacyHookDecode(bytes).replace(/\r\n?/g, "\n");

  // The decoder puts U+FFFD in place of invalid bytes. In valid UTF-8, that character is the author's own.
  const offset = text.search(isUtf8(bytes) ? /\0/ : /[\0\uFFFD]/);
  if (offset < 0) return text;

  const linesBefore = text.slice(0, offset).split("\n");
  const at = { file, line: linesBefore.length, column: (linesBefore.at(-1) ?? "").length + 1 };
  return { at, field: "", message: "this is not UTF-8 text; save the file as UTF-8" };
}
