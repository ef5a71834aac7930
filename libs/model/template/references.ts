// Finds the names that a template uses. The engine has no call for that.
import { readTags, type Tag, type Token } from "./tags.js";

/** A use of a name, with the attributes and subscripts that follow it, such as `values.ports[0]`. */
export type Reference = Readonly<{
  /** The parts as they are written, such as `values`, `.ports` and `[0]`. */
  parts: readonly string[];
  start: number;
  end: number;
  line: number;
  /**
   * How it is used. `optional` is followed by `| default` or `is defined`, and `condition` is tested for truth alone.
   */
  use: "value" | "optional" | "condition" | "call";
}>;

/** A `map(attribute="…")` that has no default. `end` is the offset after its closing parenthesis. */
export type MappedAttribute = Readonly<{ attribute: string; end: number; line: number }>;

export type TemplateNames = Readonly<{
  references: Reference[];
  mappedAttributes: MappedAttribute[];
  /** The names that the template itself defines, with `for`, `set`, `with` or `macro`. */
  locals: Set<string>;
  /** Every name that is not an attribute. A variable that is not among them cannot affect the result. */
  mentioned: Set<string>;
  filters: Token[];
  tests: Token[];
  /** The line of each statement that would read another template. */
  includeLines: number[];
}>;

const WORDS = new Set("and or not in is if else recursive true false none True False None".split(" "));
const INCLUDING = ["include", "import", "from", "extends"];

/** Returns how many tokens at the start of a statement define names, and are therefore no references. */
function definitionLength({ keyword, tokens }: Tag): number {
  const lengthBefore = (...ends: string[]): number => {
    const index = tokens.findIndex(({ text }) => ends.includes(text));
    return index < 0 ? tokens.length : index;
  };
  if (keyword === "for") return lengthBefore("in");
  if (keyword === "set") return lengthBefore("=", "|");
  if (keyword === "call") return tokens[0]?.text === "(" ? lengthBefore(")") : 0;
  return ["macro", "block", "endblock"].includes(keyword) ? tokens.length : 0;
}

/** Returns the number of tokens in the attribute or the plain subscript at `index`, or zero if there is none. */
function partLength(tokens: readonly Token[], index: number): number {
  if (tokens[index]?.text === ".") return 2;
  if (tokens[index]?.text !== "[") return 0;
  let end = index + 1;
  if (tokens[end]?.type === "symbol") return 0;
  for (end++; tokens[end]?.text === "."; ) end += 2;
  return tokens[end]?.text === "]" ? end - index + 1 : 0;
}

const joined = (tokens: readonly Token[]): string => tokens.map(({ text }) => text).join("");

function useOf({ keyword, tokens }: Tag, first: number, after: number): Reference["use"] {
  const following = tokens.slice(after, after + 3).map(({ text }) => text);
  if (following[0] === "(") return "call";
  if (/^(\| (default|d)|is (not )?(un)?defined)\b/.test(following.join(" "))) return "optional";

  const isTest = keyword === "if" || keyword === "elif";
  const previous = tokens[first - 1]?.text;
  const startsCondition = previous === "if" || (isTest && [undefined, "not", "and", "or"].includes(previous));
  const endsCondition = [undefined, "and", "or", "else"].includes(following[0]);
  return startsCondition && endsCondition ? "condition" : "value";
}

/** Reads the reference that starts at `first`, and returns it with the index of the token after it. */
function readReference(tag: Tag, first: number, root: Token): [Reference, number] {
  const { tokens } = tag;
  const parts = [root.text];
  let after = first + 1;
  for (let length = partLength(tokens, after); length > 0; length = partLength(tokens, after)) {
    // A method is not an attribute, so the reference ends before it.
    if (tokens[after + length]?.text === "(") break;
    parts.push(joined(tokens.slice(after, after + length)));
    after += length;
  }
  const last = tokens[after - 1] ?? root;
  const end = last.start + last.text.length;
  return [{ parts, start: root.start, end, line: root.line, use: useOf(tag, first, after) }, after];
}

function roleOf({ keyword, tokens }: Tag, index: number): "filter" | "test" | "attribute" | "assigned" | "reference" {
  const previous = tokens[index - 1]?.text;
  if (previous === ".") return "attribute";
  if (previous === "|" || (keyword === "filter" && index === 0)) return "filter";
  if (previous === "is" || (previous === "not" && tokens[index - 2]?.text === "is")) return "test";
  return tokens[index + 1]?.text === "=" ? "assigned" : "reference";
}

function mappedAttributeAt(tokens: readonly Token[], index: number): MappedAttribute[] {
  const [attribute, closing] = tokens.slice(index + 4, index + 6);
  const isMap = joined(tokens.slice(index, index + 4)) === "map(attribute=" && closing?.text === ")";
  if (!isMap || attribute?.type !== "string") return [];
  return [{ attribute: attribute.text.slice(1, -1), end: closing.start + 1, line: attribute.line }];
}

function collectExpressions(tag: Tag, names: TemplateNames): void {
  const { keyword, tokens } = tag;
  let next = definitionLength(tag);
  for (const [index, token] of tokens.entries()) {
    if (index < next || token.type !== "name" || WORDS.has(token.text)) continue;
    const role = roleOf(tag, index);
    if (role === "test") names.tests.push(token);
    if (role === "assigned" && keyword === "with") names.locals.add(token.text);
    if (role === "filter") {
      names.filters.push(token);
      names.mappedAttributes.push(...mappedAttributeAt(tokens, index));
    }
    if (role === "reference") {
      const [reference, after] = readReference(tag, index, token);
      names.references.push(reference);
      next = after;
    }
  }
}

export function findNames(source: string): TemplateNames {
  const names: TemplateNames = {
    references: [],
    mappedAttributes: [],
    locals: new Set(),
    mentioned: new Set(),
    filters: [],
    tests: [],
    includeLines: [],
  };
  for (const tag of readTags(source)) {
    const { keyword, tokens } = tag;
    if (INCLUDING.includes(keyword)) {
      names.includeLines.push(tokens[0]?.line ?? 1);
      continue;
    }
    const definedCount = definitionLength(tag);
    for (const [index, { type, text }] of tokens.entries()) {
      if (type !== "name" || tokens[index - 1]?.text === ".") continue;
      names.mentioned.add(text);
      if (index < definedCount) names.locals.add(text);
    }
    collectExpressions(tag, names);
  }
  return names;
}
