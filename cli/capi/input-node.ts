// Tracks what becomes of each part of the user's documents, so that the import can list all that it has not carried
// over.
import { childPath } from "../../libs/model/manifest/field.js";
import type { Position } from "../../libs/model/manifest/source.js";
import type { Tree } from "../../libs/model/manifest/tree.js";

export type NoteKind = "leftOut" | "changed" | "advice";
/** What the import tells the user about one part: that it is left out or changed, or some advice. */
export type Note = Readonly<{ kind: NoteKind; part: InputNode; text: string }>;

const KEYS_SHOWN = 6;

/**
 * Converts a tree to plain data. A number that would lose a digit, such as the version 1.30 or the mode 0644, stays
 * text.
 */
function plainValue(tree: Tree | undefined): unknown {
  if (tree?.type === "list") return tree.items.map((item) => plainValue(item) ?? null);
  if (tree?.type === "map") {
    return Object.fromEntries([...tree.entries].map(([key, { value }]) => [key, plainValue(value) ?? null]));
  }
  if (tree?.type !== "text") return undefined;
  const { text, quoted } = tree;
  if (quoted) return text;
  if (/^(true|false)$/i.test(text)) return text.toLowerCase() === "true";
  return Number.isFinite(Number(text)) && String(Number(text)) === text ? Number(text) : text;
}

/**
 * A part of one of the user's documents, which need not exist. A converter either takes it, or leaves it out with a
 * reason. A part that gets neither is reported as having no equivalent.
 */
export class InputNode {
  readonly path: string;
  /** Where the part is in its file. A part that does not exist has the position of the nearest one around it. */
  readonly position: Position;
  readonly #tree: Tree | undefined;
  readonly #parent: InputNode | undefined;
  readonly #children = new Map<string | number, InputNode>();
  readonly #ownNotes = new Map<string, NoteKind>();
  #whyLeftOut: string | undefined;
  #isTaken = false;
  /** Whether this part, or any inside it, has been taken, left out or given a note. */
  #isTouched = false;

  constructor(tree: Tree | undefined, position: Position, parent?: InputNode, path = "") {
    this.#tree = tree?.type === "empty" ? undefined : tree;
    this.position = position;
    this.#parent = parent;
    this.path = path;
  }

  get exists(): boolean {
    return this.#tree !== undefined;
  }

  get isList(): boolean {
    return this.#tree?.type === "list";
  }

  /** The part's value. Reading it does not count as taking it. */
  get value(): unknown {
    return plainValue(this.#tree);
  }

  get isLeftOut(): boolean {
    return this.#whyLeftOut !== undefined || (this.#parent?.isLeftOut ?? false);
  }

  /** Returns the first of these dotted paths that exists. The two API versions name many things differently. */
  at(...paths: string[]): InputNode {
    const found = paths.map((path) => this.descend(path.split(".")));
    return found.find(({ exists }) => exists) ?? found[0] ?? this;
  }

  descend(steps: readonly string[]): InputNode {
    const [step, ...rest] = steps;
    if (step === undefined) return this;
    const isIndex = this.isList && /^\d+$/.test(step);
    return this.#child(isIndex ? Number(step) : step).descend(rest);
  }

  /** Returns the items of a list. A value that is not a list is left out. */
  items(): InputNode[] {
    if (this.#tree?.type === "list") return this.#tree.items.map((_, index) => this.#child(index));
    if (this.exists) this.leaveOut("is not a list");
    return [];
  }

  entries(): [string, InputNode][] {
    return this.#tree?.type === "map" ? [...this.#tree.entries.keys()].map((key) => [key, this.#child(key)]) : [];
  }

  /** Marks the part as carried over, and returns its value. */
  take(): unknown {
    this.#isTaken = true;
    if (this.exists) this.#touch();
    return this.value;
  }

  /** Takes a scalar, and returns it as it was typed. It returns undefined for any other value. */
  text(): string | undefined {
    if (this.#tree?.type !== "text") return undefined;
    this.take();
    return this.#tree.text;
  }

  /**
   * Reports the part as a whole, and keeps all that came from it out of the result. The first reason is kept. It
   * returns undefined, so that a converter can return its result to give no value.
   */
  leaveOut(reason: string): undefined {
    this.#whyLeftOut ??= reason;
    this.#touch();
  }

  /** Adds a note about a part that is carried over. */
  addNote(kind: Exclude<NoteKind, "leftOut">, text: string): void {
    this.#ownNotes.set(text, kind);
    this.#touch();
  }

  /**
   * Returns the notes on this part and inside it, and one for each part that was not taken. An untouched part with
   * several values inside gets one note in all.
   */
  notes(isWithinTaken = false): Note[] {
    const leftOut = (text: string): Note => ({ kind: "leftOut", part: this, text });
    if (this.#whyLeftOut !== undefined) return [leftOut(this.#whyLeftOut)];
    const isTaken = isWithinTaken || this.#isTaken;
    const own = [...this.#ownNotes].map(([text, kind]): Note => ({ kind, part: this, text }));
    if (this.#tree?.type === "text" && !isTaken) own.push(leftOut("has no equivalent"));

    // These two calls also create the children that no converter has asked for.
    const keys = this.entries().map(([key]) => key);
    if (this.isList) this.items();
    const inner = [...this.#children.values()].flatMap((child) => child.notes(isTaken));
    if (this.#isTouched || inner.length < 2) return [...own, ...inner];

    const shown = keys.slice(0, KEYS_SHOWN);
    if (keys.length > KEYS_SHOWN) shown.push("…");
    return [leftOut(shown.length > 0 ? `has no equivalent (${shown.join(", ")})` : "has no equivalent")];
  }

  #touch(): void {
    this.#isTouched = true;
    if (this.#parent) this.#parent.#touch();
  }

  #child(step: string | number): InputNode {
    const known = this.#children.get(step);
    if (known) return known;
    const entry = this.#tree?.type === "map" ? this.#tree.entries.get(String(step)) : undefined;
    const item = this.#tree?.type === "list" && typeof step === "number" ? this.#tree.items[step] : undefined;
    const position = (entry ?? item)?.at ?? this.position;
    const child = new InputNode(entry?.value ?? item, position, this, childPath(this.path, step));
    this.#children.set(step, child);
    return child;
  }
}
