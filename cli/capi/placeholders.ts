// Fills in `${NAME}` and `${NAME:=default}` as clusterctl does. That happens in the text, before it is parsed, because
// a default can be any YAML.
import { entryOf } from "../../libs/api/labels.js";
import type { Position } from "../../libs/model/manifest/source.js";

export type TemplateVariables = Readonly<Record<string, string | undefined>>;

export interface FilledText {
  readonly text: string;
  /** The variables whose values came from the environment. */
  readonly used: ReadonlySet<string>;
  /** Converts a position in `text` to one in the user's file. */
  locate(position: Position): Position;
}

/** `start` and `end` are offsets in the filled text. */
type Replacement = Readonly<{ start: number; end: number; originalStart: number; originalEnd: number }>;

/**
 * Most placeholders are in settings of the old platform, which are left out anyway. So one that cannot be filled is
 * only marked, between two private-use characters that are plain text anywhere in YAML, and matters if it is carried.
 */
const UNFILLED = /\uE000([\w…]+)\uE001/g;
const markUnfilled = (name: string): string => `\uE000${name}\uE001`;

/** Matches `$$`, or a placeholder with what follows its name. A default may hold further placeholders. */
const PLACEHOLDER = /\$\$|\$\{ *(\w+) *((?:\$\{[^{}\n]*\}|[^}\n])*)\}/g;

/** Returns why a placeholder in the text was not filled in, or undefined if all were. */
export function whyUnfilled(text: string): string | undefined {
  const name = [...text.matchAll(UNFILLED)][0]?.[1];
  if (name === undefined) return undefined;
  return name.endsWith("…")
    ? `uses \${${name}} in a form that is not filled in; write the value out, or $\${ for the text itself`
    : `uses \${${name}}, which is not set; set it in the environment`;
}

export function showUnfilled(text: string): string {
  return text.replace(UNFILLED, (_, name: string) => `\${${name}}`);
}

function expand([, name, rest = ""]: readonly string[], environment: TemplateVariables, used: Set<string>): string {
  if (name === undefined) return "$";
  const fallback = /^:?[-=](.*)$/s.exec(rest)?.[1];
  if (rest !== "" && fallback === undefined) return markUnfilled(`${name}…`);
  const value = entryOf(environment, name);
  if (!value && fallback !== undefined) {
    return fallback.replace(PLACEHOLDER, (...inner) => expand(inner, environment, used));
  }
  if (value === undefined) return markUnfilled(name);
  used.add(name);
  return value;
}

function lineStartsOf(text: string): number[] {
  return [0, ...[...text.matchAll(/\n/g)].map(({ index }) => index + 1)];
}

export function fillPlaceholders(original: string, environment: TemplateVariables): FilledText {
  const used = new Set<string>();
  const replacements: Replacement[] = [];
  let text = "";
  let copied = 0;
  for (const match of original.matchAll(PLACEHOLDER)) {
    text += original.slice(copied, match.index);
    const start = text.length;
    text += expand(match, environment, used);
    copied = match.index + match[0].length;
    replacements.push({ start, end: text.length, originalStart: match.index, originalEnd: copied });
  }
  text += original.slice(copied);

  const filledLines = lineStartsOf(text);
  const originalLines = lineStartsOf(original);
  function originalOffset(offset: number): number {
    const last = replacements.findLast(({ start }) => start <= offset);
    if (last === undefined) return offset;
    return offset < last.end ? last.originalStart : last.originalEnd + offset - last.end;
  }
  function locate({ file, line, column }: Position): Position {
    const offset = originalOffset((filledLines[line - 1] ?? 0) + column - 1);
    const index = originalLines.findLastIndex((start) => start <= offset);
    return { file, line: index + 1, column: offset - (originalLines[index] ?? 0) + 1 };
  }
  return { text, used, locate };
}
