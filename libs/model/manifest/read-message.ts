import { type DescEnum, type DescField, type DescMessage, ScalarType } from "@bufbuild/protobuf";
import {
  DURATION,
  isOutputOnly,
  isSize,
  mustNotBeEmpty,
  PORT_RANGE,
  spellingOf,
  TEXT_LIST,
  VALUE,
} from "../../api/schema.js";
import { parseDurationMs, parseNumber, parsePortRange, parseSize, toDuration } from "../../api/units.js";
import { nearest, quote, suggest } from "../../base/text.js";
import { childPath } from "./field.js";
import type { ManifestProblem, Position } from "./source.js";
import type { Tree, TreeEntry } from "./tree.js";

/** How one word is read: `parse` gives undefined for a word that is not `expected`. */
type WordForm = Readonly<{ expected: string; parse(text: string): unknown; hint?(text: string): string }>;

const BOOLEANS = new Map(Object.entries({ true: true, yes: true, on: true, false: false, no: false, off: false }));

const LABEL_SELECTOR = "oakum.common.v1.LabelSelector";

/** A selector whose labels were left out or commented out. Only a written `{}` means all. */
function isBlankSelector(tree: Tree): boolean {
  return tree.type === "empty" || (tree.type === "map" && tree.entries.get("matchLabels")?.value.type === "empty");
}

function enumForm({ values }: DescEnum): WordForm {
  const named = values.filter(({ number }) => number !== 0);
  const spellings = named.map(spellingOf);
  return {
    expected: `one of ${spellings.join(", ")}`,
    parse: (text) => named[spellings.findIndex((spelling) => spelling.toLowerCase() === text.toLowerCase())]?.number,
    hint: (text) => (nearest(text, spellings) ? `; ${suggest(text, spellings)}` : ""),
  };
}

function wordForm(field: DescField): WordForm | undefined {
  if (field.enum) return enumForm(field.enum);
  if (field.message?.typeName === PORT_RANGE) {
    return { expected: "a port or a range, such as 80 or 8000-8080", parse: parsePortRange };
  }
  if (field.message?.typeName === DURATION) {
    const parse = (text: string): unknown => {
      const ms = parseDurationMs(text);
      return ms === undefined ? undefined : toDuration(ms);
    };
    return { expected: "a duration, such as 90s or 1h30m", parse };
  }
  if (field.message) return undefined;
  if (field.scalar === ScalarType.STRING) return { expected: "text", parse: (text) => text };
  if (field.scalar === ScalarType.BOOL)
    return { expected: "true or false", parse: (text) => BOOLEANS.get(text.toLowerCase()) };
  if (field.scalar === ScalarType.DOUBLE) return { expected: "a number", parse: parseNumber };
  if (isSize(field)) return { expected: "a size, such as 512MiB or 2GiB", parse: parseSize };
  if (field.scalar === ScalarType.INT32) {
    const parseSigned = (text: string): unknown => (/^(0|-?[1-9]\d{0,8})$/.test(text) ? Number(text) : undefined);
    return { expected: "a whole number of up to nine digits, such as 10 or -10", parse: parseSigned };
  }
  // YAML versions disagree on whether a leading zero means octal.
  const parse = (text: string): unknown => (/^(0|[1-9]\d{0,8})$/.test(text) ? Number(text) : undefined);
  return { expected: "a whole number from 0 to 999999999, with no leading zero", parse };
}

/** Reads one resource by its protobuf description, and remembers where each field stood. */
export class MessageReader {
  readonly positions = new Map<string, Position>();
  /** Fields that could not be read or were misspelt. What admission says about them would only be an echo. */
  readonly unreadable: string[] = [];
  readonly ignored: string[] = [];
  readonly #problems: ManifestProblem[];

  constructor(problems: ManifestProblem[]) {
    this.#problems = problems;
  }

  /** `ownKeys` are the caller's to read. */
  message(message: DescMessage, tree: Tree, path: string, ownKeys: readonly string[] = []): Record<string, unknown> {
    const result: Record<string, unknown> = {};
    for (const [name, { at, value }] of this.#entries(tree, path)) {
      const fieldPath = childPath(path, name);
      this.positions.set(fieldPath, at);
      if (ownKeys.includes(name)) continue;
      const field = message.fields.find(({ jsonName }) => jsonName === name);
      if (field && !isOutputOnly(field)) result[name] = this.#field(field, value, fieldPath);
      else if (field || fieldPath === "status") {
        if (value.type !== "map" || value.entries.size > 0) this.ignored.push(fieldPath);
      } else {
        const known = [...ownKeys, ...message.fields.filter((f) => !isOutputOnly(f)).map(({ jsonName }) => jsonName)];
        const meant = nearest(name, known);
        if (meant) this.unreadable.push(childPath(path, meant));
        this.#report(at, fieldPath, `unknown field; ${suggest(name, known)}`);
      }
    }
    return result;
  }

  #entries(tree: Tree, path: string): ReadonlyMap<string, TreeEntry> {
    if (tree.type === "map") return tree.entries;
    if (tree.type !== "empty") this.#report(tree.at, path, `expected keys and values, not ${describe(tree)}`);
    return new Map();
  }

  #field(field: DescField, tree: Tree, path: string): unknown {
    if (field.fieldKind === "map") {
      const entries = [...this.#entries(tree, path)].map(([key, { at, value }]) => {
        const entryPath = childPath(path, key);
        this.positions.set(entryPath, at);
        if (key === "__proto__") this.#report(at, entryPath, "this key is reserved; choose another");
        return [key, this.#item(field, value, entryPath)];
      });
      return Object.fromEntries(entries);
    }
    if (field.fieldKind !== "list") return this.#value(field, tree, path);

    const items = tree.type === "list" ? tree.items : tree.type === "empty" ? [] : [tree];
    if (items.length === 0 && mustNotBeEmpty(field)) {
      this.#report(tree.at, path, "an empty list could mean none or all; fill it in, or remove it to mean all");
    }
    return items.map((item, index) => {
      this.positions.set(childPath(path, index), item.at);
      return this.#item(field, item, childPath(path, index));
    });
  }

  /** A stand-in for an unreadable item keeps the others at their positions, and its list or map from looking empty. */
  #item(field: DescField, tree: Tree, path: string): unknown {
    if (field.message?.typeName === VALUE) return this.#value(field, tree, path) ?? null;
    return this.#value(field, tree, path) ?? (field.message ? {} : field.enum ? 0 : "");
  }

  #value(field: DescField, tree: Tree, path: string): unknown {
    if (tree.type === "reported") return void this.unreadable.push(path);
    if (field.message?.typeName === VALUE) return this.#anything(tree, path);
    const items = field.message?.typeName === TEXT_LIST ? field.message.field.items : undefined;
    if (items && tree.type !== "empty") return { items: this.#field(items, tree, path) };
    if (items)
      return void this.#report(tree.at, path, "a bare key could mean none or unmanaged; write [] or remove it");
    if (field.message?.typeName === LABEL_SELECTOR && isBlankSelector(tree)) {
      const message = "a blank selector could mean none or all; give labels, write {} for all, or remove it";
      return void this.#report(tree.at, path, message);
    }
    const form = wordForm(field);
    if (form === undefined) return field.message && this.message(field.message, tree, path);
    // YAML reads an unquoted {} as an empty map, which is how a file's check names its draft.
    if (field.name === "check" && tree.type === "map" && tree.entries.size === 0) return "{}";
    if (tree.type !== "text") {
      const remedy = tree.type === "empty" ? "; give one or remove the key" : "";
      this.#report(tree.at, path, `expected ${form.expected}, not ${describe(tree)}${remedy}`);
      return undefined;
    }
    const value = form.parse(tree.text);
    if (value === undefined) {
      this.#report(tree.at, path, `${quote(tree.text)} is not ${form.expected}${form.hint?.(tree.text) ?? ""}`);
    }
    return value;
  }

  /** A number that would lose something, such as `1.30`, stays text until a schema says otherwise. */
  #anything(tree: Tree, path: string): unknown {
    if (tree.type === "list") return tree.items.map((item, index) => this.#anything(item, childPath(path, index)));
    if (tree.type === "map") {
      const reserved = tree.entries.get("__proto__");
      if (reserved) this.#report(reserved.at, path, "the key __proto__ is reserved; choose another");
      for (const [key, { at }] of tree.entries) this.positions.set(childPath(path, key), at);
      return Object.fromEntries(
        [...tree.entries].map(([key, { value }]) => [key, this.#anything(value, childPath(path, key))]),
      );
    }
    if (tree.type !== "text") return null;
    const { text, quoted } = tree;
    if (!quoted && /^(true|false)$/.test(text)) return text === "true";
    return !quoted && String(parseNumber(text)) === text ? (parseNumber(text) ?? text) : text;
  }

  #report(at: Position, field: string, message: string): void {
    this.unreadable.push(field);
    this.#problems.push({ at, field, message });
  }
}

function describe({ type }: Tree): string {
  return {
    empty: "an empty value",
    reported: "a broken alias",
    text: "a single value",
    list: "a list",
    map: "keys and values",
  }[type];
}
