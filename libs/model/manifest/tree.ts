import { setImmediate } from "node:timers/promises";
import {
  Composer,
  type CST,
  type Document,
  isAlias,
  isMap,
  isScalar,
  Lexer,
  LineCounter,
  type ParsedNode,
  Parser,
} from "yaml";
import { childPath } from "./field.js";
import { MAX_APPLY_BYTES, MAX_RESOURCE_BYTES, RESOURCE_TOO_LARGE } from "./limits.js";
import type { ManifestProblem, Position } from "./source.js";

/** YAML with aliases and merge keys resolved. Scalars are the text that was typed; `reported` stands for a fault. */
export type Tree = Readonly<{ at: Position }> &
  (
    | Readonly<{ type: "empty" | "reported" }>
    | Readonly<{ type: "text"; text: string; quoted?: boolean }>
    | Readonly<{ type: "list"; items: Tree[] }>
    | Readonly<{ type: "map"; entries: Map<string, TreeEntry> }>
  );
export type TreeEntry = Readonly<{ at: Position; value: Tree }>;

const MAX_DEPTH = 64;
const MAX_ALIASED_VALUES = 100_000;
const TOO_DEEP = `nesting is limited to a depth of ${MAX_DEPTH}; flatten it`;
const TOO_MANY_ALIASES =
  "alias expansion is limited to 100,000 values and 16 MiB in a file; write them out or use fewer";
/** Comments and indentation take room too, so only text this far past a resource's limit is refused unread. */
const MAX_DOCUMENT_CHARACTERS = 2 * MAX_RESOURCE_BYTES;
/** Reading costs time and memory by the piece, and text can have one for each character. */
const MAX_PIECES = 400_000;
const TOO_MANY_PIECES = "one resource is limited to 400,000 words, signs and spaces; split it into several";
const LEXEMES_BETWEEN_PAUSES = 50_000;
const LIST_OF_RESOURCES = /^(?:(\[|-\s)|\{?\s*"?items"?\s*:)/;
const PLAIN_TAG = /^(!|tag:yaml\.org,2002:(str|int|float|bool|null|map|seq|merge))$/;

class LimitError extends Error {
  readonly offset: number;

  constructor(offset: number, message: string) {
    super(message);
    this.offset = offset;
  }
}

/** Where in the parser's stack a document's resources are: it is one, a list of them, or has them under `items`. */
function depthOfResources(text: string, contents: CST.Token | undefined): number {
  const list = contents && LIST_OF_RESOURCES.exec(text.slice(contents.offset, contents.offset + 40));
  return list ? (list[1] ? 2 : 3) : 1;
}

/** Stops at the limits while the text is being read, before anything recurses over it. Undefined asks for a pause. */
function* boundedTokens(text: string, lines: LineCounter): Generator<CST.Token | undefined> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  let contents: CST.Token | undefined;
  let resource: CST.Token | undefined;
  let depth = 1;
  let pieces = 0;
  let lexemes = 0;
  for (const lexeme of new Lexer().lex(text)) {
    if (++lexemes % LEXEMES_BETWEEN_PAUSES === 0) yield undefined;
    yield* parser.next(lexeme);
    // The stack also holds the document and the scalar being read.
    if (parser.stack.length > MAX_DEPTH + 2) throw new LimitError(parser.offset, TOO_DEEP);
    if (parser.stack[1] !== contents) {
      contents = parser.stack[1];
      depth = depthOfResources(text, contents);
    }
    const current = parser.stack[depth];
    if (current === undefined) continue;
    pieces = current === resource ? pieces + 1 : 0;
    resource = current;
    if (parser.offset - current.offset > MAX_DOCUMENT_CHARACTERS)
      throw new LimitError(current.offset, RESOURCE_TOO_LARGE);
    if (pieces > MAX_PIECES) throw new LimitError(current.offset, TOO_MANY_PIECES);
  }
  yield* parser.end();
}

/** A server reads the files of a GitSource, and must answer others while it does. */
async function* documentsIn(text: string, lines: LineCounter): AsyncGenerator<Document.Parsed> {
  // The library's own check for duplicate keys takes quadratic time.
  const composer = new Composer({ schema: "failsafe", uniqueKeys: false, merge: false });
  for (const token of boundedTokens(text, lines)) {
    if (token === undefined) await setImmediate();
    else yield* composer.next(token);
  }
  yield* composer.end(true, text.length);
}

/** Its messages quote no value, as any could be a Secret's. */
class TreeBuilder {
  readonly anchors = new Map<string, { tree: Tree; values: number; characters: number; height: number }>();
  readonly #locate: (offset: number) => Position;
  readonly #problems: ManifestProblem[];
  readonly #all = { values: 0, characters: 0 };
  readonly #aliased = { values: 0, characters: 0 };
  /** The greatest depth that has been reached within the node that is being built. */
  #deepest = 0;

  constructor(locate: (offset: number) => Position, problems: ManifestProblem[]) {
    this.#locate = locate;
    this.#problems = problems;
  }

  build(node: ParsedNode | null, fallback: Position, path: string, depth: number): Tree {
    if (node === null) return { type: "empty", at: fallback };
    const at = this.#locate(node.range[0]);
    if (isAlias(node)) return this.#expand(node.source, node.range[0], path, depth);
    if (node.tag && !PLAIN_TAG.test(node.tag))
      this.#report(at, path, "unknown tag; remove it, or put text that starts with ! in quotes");
    if (!isScalar(node) && depth >= MAX_DEPTH) throw new LimitError(node.range[0], TOO_DEEP);

    const before = { ...this.#all };
    const deepestAround = this.#deepest;
    this.#deepest = isScalar(node) ? depth : depth + 1;
    this.#all.values++;
    let tree: Tree;
    if (isScalar(node)) {
      const text = node.source;
      const untyped = node.type === "PLAIN" && !node.tag?.endsWith(":str");
      this.#all.characters += text.length;
      if (/\p{Cs}/u.test(text))
        this.#report(at, path, "a \\u escape stands for half a character; complete or remove it");
      tree =
        untyped && /^(|~|null|Null|NULL)$/.test(text)
          ? { type: "empty", at }
          : { type: "text", text, at, quoted: !untyped };
    } else if (isMap(node)) {
      tree = { type: "map", at, entries: this.#entries(node.items, at, path, depth) };
    } else {
      const items = node.items.map((item, index) => this.build(item, at, childPath(path, index), depth + 1));
      tree = { type: "list", at, items };
    }
    if (node.anchor) {
      const { values, characters } = this.#all;
      this.anchors.set(node.anchor, {
        tree,
        values: values - before.values,
        characters: characters - before.characters,
        height: this.#deepest - depth,
      });
    }
    this.#deepest = Math.max(this.#deepest, deepestAround);
    return tree;
  }

  #entries(
    pairs: readonly { key: ParsedNode | null; value: ParsedNode | null }[],
    mapAt: Position,
    path: string,
    depth: number,
  ): Map<string, TreeEntry> {
    const entries = new Map<string, TreeEntry>();
    const merged: Tree[] = [];
    for (const pair of pairs) {
      const key = this.build(pair.key, mapAt, path, depth + 1);
      const name = key.type === "text" ? key.text : isScalar(pair.key) ? pair.key.source : "";
      const field = childPath(path, name);
      const value = this.build(pair.value, key.at, field, depth + 1);
      const first = entries.get(name);
      if (name === "")
        this.#report(key.at, path, "a key must be a word; put a value that starts with { or [ in quotes");
      else if (name === "<<") merged.push(...(value.type === "list" ? value.items : [value]));
      else if (first) this.#report(key.at, field, `duplicate key, first given on line ${first.at.line}; remove one`);
      else entries.set(name, { at: key.at, value });
    }
    for (const source of merged) {
      if (source.type !== "map") this.#report(source.at, path, "<< merges only maps");
      else for (const [name, entry] of source.entries) if (!entries.has(name)) entries.set(name, entry);
    }
    return entries;
  }

  /** Shares the anchored tree, and counts what a copy would have cost. */
  #expand(name: string, offset: number, path: string, depth: number): Tree {
    const anchored = this.anchors.get(name);
    if (anchored === undefined) {
      this.#report(
        this.#locate(offset),
        path,
        "this alias has no finished anchor above it in its document; put text that starts with * in quotes",
      );
      return { type: "reported", at: this.#locate(offset) };
    }
    if (depth + anchored.height > MAX_DEPTH) throw new LimitError(offset, TOO_DEEP);
    this.#deepest = Math.max(this.#deepest, depth + anchored.height);
    for (const tally of [this.#all, this.#aliased]) {
      tally.values += anchored.values;
      tally.characters += anchored.characters;
    }
    if (this.#aliased.values > MAX_ALIASED_VALUES || this.#aliased.characters > MAX_APPLY_BYTES) {
      throw new LimitError(offset, TOO_MANY_ALIASES);
    }
    return anchored.tree;
  }

  #report(at: Position, field: string, message: string): void {
    this.#problems.push({ at, field, message });
  }
}

/** One tree for each document. `complete` is false if some could not be read. */
export async function parseTrees(
  file: string,
  text: string,
  problems: ManifestProblem[],
): Promise<{ trees: Tree[]; complete: boolean }> {
  const lines = new LineCounter();
  const locate = (offset: number): Position => {
    const { line, col } = lines.linePos(offset);
    return { file, line, column: col };
  };
  const builder = new TreeBuilder(locate, problems);
  const result = { trees: [] as Tree[], complete: true };
  try {
    for await (const document of documentsIn(text, lines)) {
      builder.anchors.clear();
      // Later syntax errors are mostly echoes of the first.
      const [error] = document.errors;
      if (error) {
        // What follows the colon can be a piece of the file, and so of a Secret.
        const message = `not valid YAML: ${error.message.replace(/: .*/s, "")}`;
        problems.push({ at: locate(error.pos[0]), field: "", message });
        // Text pasted from a web page has these, and the parser's complaint gives no hint of them.
        const oddSpace = text.slice(document.range[0], document.range[2]).search(/(?<=^ *|[:-])\u00a0/m);
        const remedy = "this is a no-break space; replace it with a plain one";
        if (oddSpace >= 0) problems.push({ at: locate(document.range[0] + oddSpace), field: "", message: remedy });
        result.complete = false;
      } else result.trees.push(builder.build(document.contents, locate(0), "", 0));
    }
  } catch (error) {
    if (!(error instanceof LimitError)) throw error;
    problems.push({ at: locate(error.offset), field: "", message: error.message });
    result.complete = false;
  }
  return result;
}
