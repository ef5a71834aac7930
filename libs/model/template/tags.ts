// Splits the tags of a template into tokens. It expects a template whose syntax the engine has accepted.

export type Token = Readonly<{
  type: "name" | "string" | "number" | "symbol";
  text: string;
  /** The offset in the template. */
  start: number;
  line: number;
}>;

/** The tokens of one `{{ expression }}` or `{% statement %}`. `keyword` is empty for an expression. */
export type Tag = Readonly<{ keyword: string; tokens: readonly Token[] }>;

const OPENING = /\{[{%#]/g;
const END_OF_RAW = /\{%[-+]?\s*endraw\s*[-+]?%\}/g;
const TOKEN =
  /\s*(?:(?<name>[\p{L}_][\p{L}\p{N}_]*)|(?<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|(?<number>\d\w*)|[=!<>]=|\S)/suy;

function typeOf({ groups = {} }: RegExpExecArray): Token["type"] {
  return (["name", "string", "number"] as const).find((type) => groups[type] !== undefined) ?? "symbol";
}

class TagReader {
  readonly #source: string;
  #offset = 0;
  /** The line of `#countedTo`, so that each line break is counted only once. */
  #line = 1;
  #countedTo = 0;

  constructor(source: string) {
    this.#source = source;
  }

  readAll(): Tag[] {
    const tags: Tag[] = [];
    for (let opening = this.#skipTo(OPENING); opening !== undefined; opening = this.#skipTo(OPENING)) {
      if (opening === "{#") {
        this.#skipTo(/#\}/g);
      } else if (opening === "{{") {
        tags.push({ keyword: "", tokens: this.#readTokens("}}") });
      } else {
        const [keyword, ...tokens] = this.#readTokens("%}");
        if (keyword?.text === "raw") this.#skipTo(END_OF_RAW);
        else tags.push({ keyword: keyword?.text ?? "", tokens });
      }
    }
    return tags;
  }

  /** Moves past the next match, and returns its text. */
  #skipTo(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.#offset;
    const match = pattern.exec(this.#source);
    this.#offset = match ? pattern.lastIndex : this.#source.length;
    return match?.[0];
  }

  #lineAt(offset: number): number {
    for (; this.#countedTo < offset; this.#countedTo++) if (this.#source[this.#countedTo] === "\n") this.#line++;
    return this.#line;
  }

  #readToken(): Token | undefined {
    TOKEN.lastIndex = this.#offset;
    const match = TOKEN.exec(this.#source);
    if (match === null) return undefined;
    const text = match[0].trimStart();
    this.#offset = TOKEN.lastIndex;
    const start = this.#offset - text.length;
    return { type: typeOf(match), text, start, line: this.#lineAt(start) };
  }

  #readTokens(closing: string): Token[] {
    // A sign beside a delimiter only controls white space.
    if (/[-+]/.test(this.#source.charAt(this.#offset))) this.#offset++;
    const tokens: Token[] = [];
    let openBraces = 0;
    for (let token = this.#readToken(); token !== undefined; token = this.#readToken()) {
      const closingAt = token.start + (/^[-+]$/.test(token.text) ? 1 : 0);
      if (openBraces === 0 && this.#source.startsWith(closing, closingAt)) {
        this.#offset = closingAt + closing.length;
        break;
      }
      if (token.text === "{") openBraces++;
      if (token.text === "}") openBraces--;
      tokens.push(token);
    }
    return tokens;
  }
}

export function readTags(source: string): Tag[] {
  return new TagReader(source).readAll();
}
