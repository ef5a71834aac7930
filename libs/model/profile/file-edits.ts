// Puts blocks and lines into the text of a file that somebody else has written, and leaves the rest as it is.
import { type Block, type File, type Line, Presence } from "../../api/index.js";
import { sortedEntries } from "../../base/order.js";
import { withinTime } from "../../base/time-limit.js";

export type FileEdits = Pick<File, "blocks" | "lines">;

const MARKER = /^\S{1,8} (BEGIN|END) oakum ([a-z0-9-]+)\s*$/;
const MAX_MATCH_MS = 2_000;

/** A part of a file: one of somebody else's lines, or a whole block with its markers. Each line has its line break. */
type Part = Readonly<{ text: string; block?: string }>;

export function isBlockMarker(line: string): boolean {
  return MARKER.test(line);
}

/** Says of each line whether it matches a user's regular expression. It throws if that takes too long. */
export function matchesPattern(lines: readonly string[], pattern: string): boolean[] {
  const expression = new RegExp(pattern);
  return withinTime(MAX_MATCH_MS, () => lines.map((line) => expression.test(line)));
}

const withoutLineBreak = (line: string): string => line.replace(/\r?\n$/, "");

/** With a marker missing, there is no telling where oakum's text ends and the owner's begins, so that is an error. */
function splitIntoParts(text: string): Part[] {
  const lines = text.match(/[^\n]*\n|[^\n]+/g) ?? [];
  const parts: Part[] = [];
  for (let start = 0; start < lines.length; start++) {
    const line = lines[start] ?? "";
    const [, edge, block] = MARKER.exec(line) ?? [];
    if (block === undefined) {
      parts.push({ text: line });
      continue;
    }

    const end = lines.findIndex((other, index) => index > start && isBlockMarker(other));
    const isPair = edge === "BEGIN" && lines[end]?.trimEnd().endsWith(` END oakum ${block}`);
    if (!isPair) throw new Error(`the markers of the block ${block} are not a pair; correct the file`);
    parts.push({ text: lines.slice(start, end + 1).join(""), block });
    start = end;
  }
  return parts;
}

/** Returns the indexes of the lines outside blocks that match. An empty pattern matches none. */
function indexesMatching(parts: readonly Part[], pattern: string): number[] {
  if (pattern === "") return [];
  const matches = matchesPattern(
    parts.map(({ text }) => withoutLineBreak(text)),
    pattern,
  );
  return parts.flatMap(({ block }, index) => (matches[index] && block === undefined ? index : []));
}

function withInserted(parts: readonly Part[], part: Part, insertBefore: string, lineBreak: string): Part[] {
  const [index = parts.length] = indexesMatching(parts, insertBefore);
  const ended = parts.map((each) => (each.text.endsWith("\n") ? each : { ...each, text: each.text + lineBreak }));
  return ended.toSpliced(index, 0, part);
}

function withBlock(parts: readonly Part[], name: string, block: Block, lineBreak: string): Part[] {
  const comment = block.comment || "#";
  const body = block.content ? withoutLineBreak(block.content).split(/\r?\n/) : [];
  const lines = [`${comment} BEGIN oakum ${name}`, ...body, `${comment} END oakum ${name}`];
  const wanted = { text: lines.join(lineBreak) + lineBreak, block: name };

  const first = parts.findIndex((part) => part.block === name);
  if (first < 0) return withInserted(parts, wanted, block.insertBefore, lineBreak);
  return parts.with(first, wanted).filter((part) => part === wanted || part.block !== name);
}

function withLine(parts: readonly Part[], line: Line, lineBreak: string): Part[] {
  const content = line.content && withoutLineBreak(line.content);
  const isEqual = ({ text }: Part): boolean => withoutLineBreak(text) === content;
  const matching = indexesMatching(parts, line.match);
  if (line.state === Presence.ABSENT) {
    const removed = new Set(matching);
    return parts.filter((part, index) => !isEqual(part) && !removed.has(index));
  }

  const wanted = { text: content + lineBreak };
  const last = matching.at(-1);
  if (last === undefined)
    return parts.some(isEqual) ? [...parts] : withInserted(parts, wanted, line.insertBefore, lineBreak);
  return parts.map((part, index) => (index === last && !isEqual(part) ? wanted : part));
}

function editOnce(text: string, { blocks, lines }: FileEdits): string {
  const lineBreak = /\r?\n/.exec(text)?.[0] ?? "\n";
  let parts = splitIntoParts(text).filter(({ block }) => block === undefined || Object.hasOwn(blocks, block));
  for (const [, line] of sortedEntries(lines)) parts = withLine(parts, line, lineBreak);
  for (const [name, block] of sortedEntries(blocks)) parts = withBlock(parts, name, block, lineBreak);
  return parts.map((part) => part.text).join("");
}

/**
 * Returns the text with the declared blocks and lines, and without oakum's blocks that are no longer declared. It
 * throws if the text cannot be given all of them.
 */
export function applyEdits(text: string, edits: FileEdits): string {
  const edited = editOnce(text, edits);
  for (const [name, line] of sortedEntries(edits.lines)) {
    const isKept = editOnce(edited, { blocks: edits.blocks, lines: { [name]: line } }) === edited;
    if (!isKept) throw new Error(`another line's \`match\` also matches the line ${name}; make that narrower`);
  }
  return edited;
}
