// Reads a tree of YAML as a protobuf message, by that message's descriptor.
import type { DescField, DescMessage } from "@bufbuild/protobuf";
import { isOutputOnly, mustNotBeEmpty, TEXT_LIST, VALUE, WRITTEN_AS_TEXT } from "../../api/schema.js";
import { parseNumber } from "../../api/units.js";
import { nearest, quote, suggest } from "../../base/text.js";
import { childPath } from "./field.js";
import { type ScalarForm, scalarFormOf } from "./scalar-forms.js";
import type { ManifestProblem, Position } from "./source.js";
import type { Tree, TreeEntry } from "./tree.js";

const SELECTORS = ["oakum.common.v1.LabelSelector", "oakum.nodeagent.v1.PeerSelector"];

/** What error messages call each type of tree. */
const TREE_NAMES: Readonly<Record<Tree["type"], string>> = {
  empty: "an empty value",
  reported: "a broken alias",
  text: "a single value",
  list: "a list",
  map: "keys and values",
};

const isEmptyMap = (tree: Tree): boolean => tree.type === "map" && tree.entries.size === 0;

/** Whether a selector's labels were left out or commented out. Only a written `{}` selects everything. */
function isBlankSelector(tree: Tree): boolean {
  return tree.type === "empty" || (tree.type === "map" && tree.entries.get("matchLabels")?.value.type === "empty");
}

/** A single value can stand for a list of one, and a bare key for an empty list. */
function itemsOf(tree: Tree): Tree[] {
  if (tree.type === "list") return tree.items;
  return tree.type === "empty" ? [] : [tree];
}

/** Returns what takes the place of an unreadable item, so that the other items of its list keep their indexes. */
function placeholderFor(field: DescField): unknown {
  if (field.message?.typeName === VALUE) return null;
  if (field.message) return {};
  return field.enum ? 0 : "";
}

/** A number that would lose a digit, such as `1.30`, stays text until a schema says that it is a number. */
function readPlainScalar(text: string): unknown {
  if (text === "true" || text === "false") return text === "true";
  const number = parseNumber(text);
  return number !== undefined && String(number) === text ? number : text;
}

/** Reads one resource, and remembers where each of its fields was written. */
export class MessageReader {
  /** The position of each field, by its path. */
  readonly positions = new Map<string, Position>();
  /** Where the text of a field starts, if that has its lines just as a file has them. */
  readonly firstLines = new Map<string, Position>();
  /** The paths of the fields that were malformed or misspelt. Admission would only report them again as missing. */
  readonly unreadable: string[] = [];
  /** The paths of the fields that only oakum sets. Their values are dropped. */
  readonly ignored: string[] = [];
  readonly #problems: ManifestProblem[];

  constructor(problems: ManifestProblem[]) {
    this.#problems = problems;
  }

  /** `otherKeys` are allowed besides the message's fields, and are left for the caller to read. */
  message(message: DescMessage, tree: Tree, path: string, otherKeys: readonly string[] = []): Record<string, unknown> {
    const result: Record<string, unknown> = {};
    for (const [name, { at, value }] of this.#entries(tree, path)) {
      const fieldPath = childPath(path, name);
      this.positions.set(fieldPath, at);
      if (otherKeys.includes(name)) continue;

      const field = message.fields.find(({ jsonName }) => jsonName === name);
      if (field === undefined && fieldPath !== "status") this.#reportUnknown(name, at, path, message, otherKeys);
      else if (field && !isOutputOnly(field)) result[name] = this.#field(field, value, fieldPath);
      else if (!isEmptyMap(value)) this.ignored.push(fieldPath);
    }
    return result;
  }

  #reportUnknown(name: string, at: Position, path: string, message: DescMessage, otherKeys: readonly string[]): void {
    const settable = message.fields.filter((field) => !isOutputOnly(field));
    const known = [...otherKeys, ...settable.map(({ jsonName }) => jsonName)];
    const meant = nearest(name, known);
    if (meant) this.unreadable.push(childPath(path, meant));
    this.#report(at, childPath(path, name), `unknown field; ${suggest(name, known)}`);
  }

  #entries(tree: Tree, path: string): ReadonlyMap<string, TreeEntry> {
    if (tree.type === "map") return tree.entries;
    if (tree.type !== "empty") this.#report(tree.at, path, `expected keys and values, not ${TREE_NAMES[tree.type]}`);
    return new Map();
  }

  #field(field: DescField, tree: Tree, path: string): unknown {
    if (field.fieldKind === "map") return this.#map(field, tree, path);
    if (field.fieldKind === "list") return this.#list(field, tree, path);
    return this.#value(field, tree, path);
  }

  #map(field: DescField, tree: Tree, path: string): Record<string, unknown> {
    const entries = [...this.#entries(tree, path)].map(([key, { at, value }]) => {
      const entryPath = childPath(path, key);
      this.positions.set(entryPath, at);
      if (key === "__proto__") this.#report(at, entryPath, "this key is reserved; choose another");
      return [key, this.#value(field, value, entryPath) ?? placeholderFor(field)];
    });
    return Object.fromEntries(entries);
  }

  #list(field: DescField, tree: Tree, path: string): unknown[] {
    const items = itemsOf(tree);
    if (items.length === 0 && mustNotBeEmpty(field)) {
      this.#report(tree.at, path, "an empty list could mean none or all; fill it in, or remove it to mean all");
    }
    return items.map((item, index) => {
      const itemPath = childPath(path, index);
      this.positions.set(itemPath, item.at);
      return this.#value(field, item, itemPath) ?? placeholderFor(field);
    });
  }

  /** Reads a singular field, or one item of a list or a map. It returns undefined for a value that it cannot read. */
  #value(field: DescField, tree: Tree, path: string): unknown {
    if (tree.type === "reported") {
      this.unreadable.push(path);
      return undefined;
    }
    // YAML reads an unquoted {} as an empty map, but in a file's check it stands for the path of the new file.
    if (field.name === "check" && field.message === undefined && isEmptyMap(tree)) return "{}";

    const form = scalarFormOf(field);
    if (form) return this.#scalar(form, tree, path);
    return field.message && this.#nestedMessage(field.message, tree, path);
  }

  #nestedMessage(message: DescMessage, tree: Tree, path: string): unknown {
    if (message.typeName === VALUE) return this.#freeForm(tree, path);
    if (message.typeName === TEXT_LIST && message.field.items) return this.#textList(message.field.items, tree, path);
    if (WRITTEN_AS_TEXT.includes(message.typeName) && tree.type === "text") return { content: tree.text };
    if (SELECTORS.includes(message.typeName) && isBlankSelector(tree)) {
      const remedy = "give labels, write {} for all, or remove it";
      this.#report(tree.at, path, `a blank selector could mean none or all; ${remedy}`);
      return undefined;
    }
    return this.message(message, tree, path);
  }

  #textList(items: DescField, tree: Tree, path: string): unknown {
    if (tree.type !== "empty") return { items: this.#list(items, tree, path) };
    this.#report(tree.at, path, "a bare key could mean none or unmanaged; write [] or remove it");
    return undefined;
  }

  #scalar(form: ScalarForm, tree: Tree, path: string): unknown {
    if (tree.type !== "text") {
      const remedy = tree.type === "empty" ? "; give one or remove the key" : "";
      this.#report(tree.at, path, `expected ${form.expected}, not ${TREE_NAMES[tree.type]}${remedy}`);
      return undefined;
    }
    if (tree.isLiteralBlock) this.firstLines.set(path, { ...tree.at, line: tree.at.line + 1, column: 1 });
    const value = form.parse(tree.text);
    if (value === undefined) {
      this.#report(tree.at, path, `${quote(tree.text)} is not ${form.expected}${form.hint?.(tree.text) ?? ""}`);
    }
    return value;
  }

  /** Reads a value of any shape, such as that of a variable. */
  #freeForm(tree: Tree, path: string): unknown {
    if (tree.type === "text") return tree.quoted ? tree.text : readPlainScalar(tree.text);
    if (tree.type === "list") return tree.items.map((item, index) => this.#freeForm(item, childPath(path, index)));
    if (tree.type !== "map") return null;

    const reserved = tree.entries.get("__proto__");
    if (reserved) this.#report(reserved.at, path, "the key __proto__ is reserved; choose another");
    const entries = [...tree.entries].map(([key, { at, value }]) => {
      const entryPath = childPath(path, key);
      this.positions.set(entryPath, at);
      return [key, this.#freeForm(value, entryPath)];
    });
    return Object.fromEntries(entries);
  }

  #report(at: Position, field: string, message: string): void {
    this.unreadable.push(field);
    this.#problems.push({ at, field, message });
  }
}
