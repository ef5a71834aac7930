// Turns YAML text into trees that remember where each value was written. No message quotes a value, as any value
// could be a Secret's.
import { type Alias, type Document, isAlias, isMap, isScalar, LineCounter, type ParsedNode, type Scalar } from "yaml";
import { childPath } from "./field.js";
import { MAX_APPLY_BYTES } from "./limits.js";
import type { ManifestProblem, Position } from "./source.js";
import { LimitError, MAX_DEPTH, parseDocuments, TOO_DEEP } from "./yaml-documents.js";

/**
 * YAML with its aliases and merge keys resolved. A scalar is the text that was typed. The type `reported` stands in
 * for a value whose problem has been reported already.
 */
export type Tree = Readonly<{ at: Position }> &
  (
    | Readonly<{ type: "empty" | "reported" }>
    | Readonly<{ type: "text"; text: string; quoted?: boolean; isLiteralBlock?: boolean }>
    | Readonly<{ type: "list"; items: Tree[] }>
    | Readonly<{ type: "map"; entries: Map<string, TreeEntry> }>
  );

/** An entry of a map. `at` is the position of its key. */
export type TreeEntry = Readonly<{ at: Position; value: Tree }>;

type Locate = (offset: number) => Position;
type YamlPair = Readonly<{ key: ParsedNode | null; value: ParsedNode | null }>;
/** An anchored tree, with the size and the height that a copy of it would have. */
type Anchored = Readonly<{ tree: Tree; values: number; characters: number; height: number }>;

const MAX_ALIASED_VALUES = 100_000;
const TOO_MANY_ALIASES =
  "alias expansion is limited to 100,000 values and 16 MiB in a file; write them out or use fewer";
const STANDARD_TAG = /^(!|tag:yaml\.org,2002:(str|int|float|bool|null|map|seq|merge))$/;
const NULL_WORDS = ["", "~", "null", "Null", "NULL"];

/** Builds the trees of one file's documents. */
class TreeBuilder {
  readonly #locate: Locate;
  readonly #problems: ManifestProblem[];
  readonly #anchors = new Map<string, Anchored>();
  /** The size of the file so far, as if each alias were a copy. */
  readonly #total = { values: 0, characters: 0 };
  /** The share of that size which comes from aliases. */
  readonly #aliased = { values: 0, characters: 0 };
  /** The greatest depth that has been reached within the node that is being built. */
  #deepest = 0;

  constructor(locate: Locate, problems: ManifestProblem[]) {
    this.#locate = locate;
    this.#problems = problems;
  }

  buildDocument({ contents }: Document.Parsed): Tree {
    this.#anchors.clear();
    return this.#build(contents, this.#locate(0), "", 0);
  }

  /** `fallback` is the position of a value that is missing altogether. */
  #build(node: ParsedNode | null, fallback: Position, path: string, depth: number): Tree {
    if (node === null) return { type: "empty", at: fallback };
    if (isAlias(node)) return this.#expandAlias(node, path, depth);

    const at = this.#locate(node.range[0]);
    if (node.tag && !STANDARD_TAG.test(node.tag)) {
      this.#report(at, path, "unknown tag; remove it, or put text that starts with ! in quotes");
    }
    if (!isScalar(node) && depth >= MAX_DEPTH) throw new LimitError(node.range[0], TOO_DEEP);

    const totalBefore = { ...this.#total };
    const deepestOutside = this.#deepest;
    this.#deepest = isScalar(node) ? depth : depth + 1;
    this.#total.values++;

    const tree = this.#buildContent(node, at, path, depth);

    if (node.anchor) {
      this.#anchors.set(node.anchor, {
        tree,
        values: this.#total.values - totalBefore.values,
        characters: this.#total.characters - totalBefore.characters,
        height: this.#deepest - depth,
      });
    }
    this.#deepest = Math.max(this.#deepest, deepestOutside);
    return tree;
  }

  #buildContent(node: Exclude<ParsedNode, Alias.Parsed>, at: Position, path: string, depth: number): Tree {
    if (isScalar(node)) return this.#buildScalar(node, at, path);
    if (isMap(node)) return { type: "map", at, entries: this.#buildEntries(node.items, at, path, depth) };
    const items = node.items.map((item, index) => this.#build(item, at, childPath(path, index), depth + 1));
    return { type: "list", at, items };
  }

  #buildScalar({ source: text, type, tag }: Scalar.Parsed, at: Position, path: string): Tree {
    this.#total.characters += text.length;
    if (/\p{Cs}/u.test(text)) this.#report(at, path, "a \\u escape stands for half a character; complete or remove it");

    const quoted = type !== "PLAIN" || (tag?.endsWith(":str") ?? false);
    if (!quoted && NULL_WORDS.includes(text)) return { type: "empty", at };
    return { type: "text", text, at, quoted, isLiteralBlock: type === "BLOCK_LITERAL" };
  }

  #buildEntries(pairs: readonly YamlPair[], mapAt: Position, path: string, depth: number): Map<string, TreeEntry> {
    const entries = new Map<string, TreeEntry>();
    const mergeSources: Tree[] = [];
    for (const pair of pairs) {
      const key = this.#build(pair.key, mapAt, path, depth + 1);
      const name = nameOfKey(key, pair.key);
      const value = this.#build(pair.value, key.at, childPath(path, name), depth + 1);
      if (name === "<<") mergeSources.push(...(value.type === "list" ? value.items : [value]));
      else this.#addEntry(entries, name, { at: key.at, value }, path);
    }
    for (const source of mergeSources) this.#merge(entries, source, path);
    return entries;
  }

  #addEntry(entries: Map<string, TreeEntry>, name: string, entry: TreeEntry, path: string): void {
    const first = entries.get(name);
    if (name === "") {
      this.#report(entry.at, path, "a key must be a word; put a value that starts with { or [ in quotes");
    } else if (first) {
      this.#report(entry.at, childPath(path, name), `duplicate key, first given on line ${first.at.line}; remove one`);
    } else {
      entries.set(name, entry);
    }
  }

  /** Adds the entries of a map that `<<` names. A key that is there already keeps its value. */
  #merge(entries: Map<string, TreeEntry>, source: Tree, path: string): void {
    if (source.type !== "map") {
      this.#report(source.at, path, "<< merges only maps");
      return;
    }
    for (const [name, entry] of source.entries) {
      if (!entries.has(name)) entries.set(name, entry);
    }
  }

  /** Shares the anchored tree, and counts what a copy of it would have cost. */
  #expandAlias({ source: name, range: [offset] }: Alias.Parsed, path: string, depth: number): Tree {
    const anchored = this.#anchors.get(name);
    if (anchored === undefined) {
      const at = this.#locate(offset);
      const remedy = "put text that starts with * in quotes";
      this.#report(at, path, `this alias has no finished anchor above it in its document; ${remedy}`);
      return { type: "reported", at };
    }

    if (depth + anchored.height > MAX_DEPTH) throw new LimitError(offset, TOO_DEEP);
    this.#deepest = Math.max(this.#deepest, depth + anchored.height);

    for (const size of [this.#total, this.#aliased]) {
      size.values += anchored.values;
      size.characters += anchored.characters;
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

/** Returns a key's text, even if that is a word such as `null`. A list or a map gives the empty string. */
function nameOfKey(key: Tree, node: ParsedNode | null): string {
  if (key.type === "text") return key.text;
  return isScalar(node) ? node.source : "";
}

/** Characters that cannot be seen in an editor, and of which the parser's own error gives no hint. */
const INVISIBLE_CHARACTERS = [
  // Text that was pasted from a web page has these.
  { pattern: /(?<=^ *|[:-])\u00a0/m, message: "this is a no-break space; replace it with a plain one" },
  // Files that were joined with `cat` have these.
  { pattern: /^\uFEFF/m, message: "this is a byte-order mark in the middle of the file; remove it" },
];

/** Reports only a document's first syntax error, as the later ones are mostly caused by it. */
function findSyntaxProblems({ errors, range }: Document.Parsed, text: string, locate: Locate): ManifestProblem[] {
  const [error] = errors;
  if (error === undefined) return [];

  // What follows the colon in the library's message can be a piece of the file, and so of a Secret.
  const cause = error.message.replace(/: .*/s, "");
  const problems = [{ at: locate(error.pos[0]), field: "", message: `not valid YAML: ${cause}` }];

  const [start, , end] = range;
  for (const { pattern, message } of INVISIBLE_CHARACTERS) {
    const offset = text.slice(start, end).search(pattern);
    if (offset >= 0) problems.push({ at: locate(start + offset), field: "", message });
  }
  return problems;
}

/** Returns a tree for each document, and adds to `problems`. `complete` is false if some document could not be read. */
export async function parseTrees(
  file: string,
  text: string,
  problems: ManifestProblem[],
): Promise<{ trees: Tree[]; complete: boolean }> {
  const lines = new LineCounter();
  const locate: Locate = (offset) => {
    const { line, col } = lines.linePos(offset);
    return { file, line, column: col };
  };

  const builder = new TreeBuilder(locate, problems);
  const trees: Tree[] = [];
  let complete = true;
  try {
    for await (const document of parseDocuments(text, lines)) {
      const syntaxProblems = findSyntaxProblems(document, text, locate);
      problems.push(...syntaxProblems);
      if (syntaxProblems.length > 0) complete = false;
      else trees.push(builder.buildDocument(document));
    }
  } catch (error) {
    if (!(error instanceof LimitError)) throw error;
    problems.push({ at: locate(error.offset), field: "", message: error.message });
    complete = false;
  }
  return { trees, complete };
}
