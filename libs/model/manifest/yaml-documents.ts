// Parses YAML within limits on size and depth, and pauses now and then so that a server stays responsive.
import { setImmediate } from "node:timers/promises";
import { Composer, type CST, type Document, Lexer, type LineCounter, Parser } from "yaml";
import { MAX_RESOURCE_BYTES, RESOURCE_TOO_LARGE } from "./limits.js";

export const MAX_DEPTH = 64;
export const TOO_DEEP = `nesting is limited to a depth of ${MAX_DEPTH}; flatten it`;

/** Comments and indentation take room too, so only text this far past a resource's limit is refused unread. */
const MAX_RESOURCE_CHARACTERS = 2 * MAX_RESOURCE_BYTES;
/** Parsing costs time and memory for each lexeme, and a text can have one for each character. */
const MAX_RESOURCE_LEXEMES = 400_000;
const TOO_MANY_LEXEMES = "one resource is limited to 400,000 words, signs and spaces; split it into several";
const LEXEMES_BETWEEN_PAUSES = 50_000;

/** The text has passed a limit at this offset. Nothing after that place is read. */
export class LimitError extends Error {
  readonly offset: number;

  constructor(offset: number, message: string) {
    super(message);
    this.offset = offset;
  }
}

/** Returns where in the parser's stack a document's resources are, judging by the document's first characters. */
function depthOfResources(text: string, contents: CST.Token | undefined): number {
  const start = contents ? text.slice(contents.offset, contents.offset + 40) : "";
  const isList = /^(\[|-\s)/.test(start);
  if (isList) return 2;
  const hasListUnderItems = /^\{?\s*"?items"?\s*:/.test(start);
  return hasListUnderItems ? 3 : 1;
}

/** Enforces the limits while the text is being parsed, before anything recurses over it. */
function* tokensWithinLimits(text: string, lines: LineCounter): Generator<CST.Token | "pause"> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  let contents: CST.Token | undefined;
  let resource: CST.Token | undefined;
  let resourceDepth = 1;
  let resourceLexemes = 0;
  let allLexemes = 0;

  for (const lexeme of new Lexer().lex(text)) {
    allLexemes++;
    if (allLexemes % LEXEMES_BETWEEN_PAUSES === 0) yield "pause";
    yield* parser.next(lexeme);

    // The stack also holds the document and the scalar that is being read.
    if (parser.stack.length > MAX_DEPTH + 2) throw new LimitError(parser.offset, TOO_DEEP);
    if (parser.stack[1] !== contents) {
      contents = parser.stack[1];
      resourceDepth = depthOfResources(text, contents);
    }

    const current = parser.stack[resourceDepth];
    if (current === undefined) continue;
    resourceLexemes = current === resource ? resourceLexemes + 1 : 0;
    resource = current;
    if (parser.offset - current.offset > MAX_RESOURCE_CHARACTERS) {
      throw new LimitError(current.offset, RESOURCE_TOO_LARGE);
    }
    if (resourceLexemes > MAX_RESOURCE_LEXEMES) throw new LimitError(current.offset, TOO_MANY_LEXEMES);
  }
  yield* parser.end();
}

/** Yields each document of the text, with every scalar left as text. It throws a LimitError at a limit. */
export async function* parseDocuments(text: string, lines: LineCounter): AsyncGenerator<Document.Parsed> {
  // The library's own check for duplicate keys takes quadratic time, so tree.ts makes that check.
  const composer = new Composer({ schema: "failsafe", uniqueKeys: false, merge: false });
  for (const token of tokensWithinLimits(text, lines)) {
    // A server reads the files of a GitSource, and must answer other calls while it does.
    if (token === "pause") await setImmediate();
    else yield* composer.next(token);
  }
  yield* composer.end(true, text.length);
}
