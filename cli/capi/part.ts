import { childPath } from "../../libs/model/manifest/field.js";
import type { Position } from "../../libs/model/manifest/source.js";
import type { Tree } from "../../libs/model/manifest/tree.js";

export type NoteKind = "leftOut" | "changed" | "advice";
export type Note = Readonly<{ kind: NoteKind; part: Part; text: string }>;

const KEYS_SHOWN = 6;

/** A number that would lose something, such as the version 1.30 or the mode 0644, stays text. */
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

/** A place in one of the user's documents. It records what becomes of it, so that all that is not carried can be listed. */
export class Part {
  readonly path: string;
  /** For a part that is not there, that of the nearest one around it. */
  readonly position: Position;
  readonly #tree: Tree | undefined;
  readonly #parent: Part | undefined;
  readonly #children = new Map<string | number, Part>();
  readonly #remarks = new Map<string, NoteKind>();
  #reason: string | undefined;
  #isTaken = false;
  /** Whether it, or anything in it, has been taken or left. */
  #isTouched = false;

  constructor(tree: Tree | undefined, position: Position, parent?: Part, path = "") {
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

  /** Reading this does not count as taking it. */
  get value(): unknown {
    return plainValue(this.#tree);
  }

  get isLeft(): boolean {
    return this.#reason !== undefined || (this.#parent?.isLeft ?? false);
  }

  /** The first of these dotted paths that is there. The two API versions name many things differently. */
  at(...paths: string[]): Part {
    const found = paths.map((path) => this.descend(path.split(".")));
    return found.find(({ exists }) => exists) ?? found[0] ?? this;
  }

  descend(steps: readonly string[]): Part {
    return steps.reduce<Part>(
      (part, step) => part.#child(part.isList && /^\d+$/.test(step) ? Number(step) : step),
      this,
    );
  }

  items(): Part[] {
    if (this.#tree?.type === "list") return this.#tree.items.map((_, index) => this.#child(index));
    if (this.exists) this.leave("is not a list");
    return [];
  }

  entries(): [string, Part][] {
    return this.#tree?.type === "map" ? [...this.#tree.entries.keys()].map((key) => [key, this.#child(key)]) : [];
  }

  take(): unknown {
    this.#isTaken = true;
    if (this.exists) this.#touch();
    return this.value;
  }

  /** Takes a single value, as it was typed. */
  text(): string | undefined {
    if (this.#tree?.type !== "text") return undefined;
    this.take();
    return this.#tree.text;
  }

  /** Lists it as a whole, and keeps all that came from it out of the result. The first reason stands. */
  leave(reason: string): undefined {
    this.#reason ??= reason;
    this.#touch();
  }

  /** Says something about a part that is carried. */
  remark(kind: Exclude<NoteKind, "leftOut">, text: string): void {
    this.#remarks.set(text, kind);
    this.#touch();
  }

  /** What was said of this part, and all in it that was not taken, each at the highest place that covers it. */
  notes(isWithinTaken = false): Note[] {
    const leftOut = (text: string): Note => ({ kind: "leftOut", part: this, text });
    if (this.#reason !== undefined) return [leftOut(this.#reason)];
    const isTaken = isWithinTaken || this.#isTaken;
    const own = [...this.#remarks].map(([text, kind]): Note => ({ kind, part: this, text }));
    if (this.#tree?.type === "text" && !isTaken) own.push(leftOut("has no equivalent"));

    // These two add the children that nobody has asked for.
    const keys = this.entries().map(([key]) => key);
    if (this.isList) this.items();
    const inner = [...this.#children.values()].flatMap((child) => child.notes(isTaken));
    if (this.#isTouched || inner.length < 2) return [...own, ...inner];
    const shown = [...keys.slice(0, KEYS_SHOWN), ...(keys.length > KEYS_SHOWN ? ["…"] : [])];
    return [leftOut(shown.length > 0 ? `has no equivalent (${shown.join(", ")})` : "has no equivalent")];
  }

  #touch(): void {
    this.#isTouched = true;
    if (this.#parent) this.#parent.#touch();
  }

  #child(step: string | number): Part {
    const known = this.#children.get(step);
    if (known) return known;
    const entry = this.#tree?.type === "map" ? this.#tree.entries.get(String(step)) : undefined;
    const item = this.#tree?.type === "list" && typeof step === "number" ? this.#tree.items[step] : undefined;
    const position = (entry ?? item)?.at ?? this.position;
    const child = new Part(entry?.value ?? item, position, this, childPath(this.path, step));
    this.#children.set(step, child);
    return child;
  }
}
