// A draft is a manifest as plain data. Its values are wrapped in `Carried`, with the part of the user's files that each
// came from, so that a value that admission refuses can be traced back and left out.
import { childPath } from "../../libs/model/manifest/field.js";
import type { Tree } from "../../libs/model/manifest/tree.js";
import type { InputNode } from "./input-node.js";

export type DraftFields = Record<string, unknown>;

/**
 * A value that can be left out of the result by itself. A value that is not wrapped goes with the nearest wrapper
 * around it: a file whose mode is refused is left out as a whole, and not written with another mode.
 */
export class Carried {
  readonly from: InputNode;
  readonly value: unknown;
  /** Whether the resource cannot be imported without this value. */
  readonly isEssential: boolean;

  constructor(from: InputNode, value: unknown, isEssential = false) {
    this.from = from;
    this.value = value;
    this.isEssential = isEssential;
  }
}

/**
 * Wraps a value that was made from a part or, if none is passed, the part's own value. It returns undefined if there is
 * no value.
 */
export function carry(from: InputNode, ...made: [unknown] | []): Carried | undefined {
  const value = made.length > 0 ? made[0] : from.take();
  return value === undefined ? undefined : new Carried(from, value);
}

export function essential(from: InputNode, value: unknown): Carried {
  return new Carried(from, value, true);
}

export function isEmpty(value: unknown): boolean {
  if (value instanceof Carried) return value.from.isLeftOut || isEmpty(value.value);
  return value === undefined || (typeof value === "object" && Object.values(value ?? {}).every(isEmpty));
}

/** Returns the fields that are not empty, or undefined if all are. */
export function compact(fields: DraftFields): DraftFields | undefined {
  const kept = Object.entries(fields).filter(([, value]) => !isEmpty(value));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

/** Turns a list into a map. Of several items with one name the last counts, as it does in Cluster API. */
export function byName(
  entries: readonly (readonly [name: string | undefined, value: Carried | undefined])[],
): DraftFields {
  const found = new Map<string, Carried>();
  for (const [name, value] of entries) {
    if (value === undefined) continue;
    if (name === undefined) {
      value.from.leaveOut("has no name");
      continue;
    }
    found.get(name)?.from.leaveOut(`${name} is given again further down, and can be given only once`);
    found.set(name, value);
  }
  return Object.fromEntries(found);
}

/** A draft with its wrappers taken off. */
export interface Layout {
  /** The plain data, without what has been left out. */
  readonly value: unknown;
  /** The wrappers by their paths, such as `spec.patches[0]`. Each comes before those inside it. */
  readonly carried: ReadonlyMap<string, Carried>;
  /** Every key and text, with its path. */
  readonly texts: readonly (readonly [path: string, text: string])[];
}

/**
 * Unwraps a draft. What came from the parts in `without` is skipped too, so that the draft can be tried without them.
 */
export function layOut(draft: unknown, without: readonly InputNode[] = []): Layout {
  const carried = new Map<string, Carried>();
  const texts: [string, string][] = [];

  function isKept(value: unknown): boolean {
    if (value instanceof Carried) return !value.from.isLeftOut && !without.includes(value.from);
    return value !== undefined;
  }

  function unwrap(value: unknown, path: string): unknown {
    if (value instanceof Carried) {
      carried.set(path, value);
      return unwrap(value.value, path);
    }
    if (typeof value === "string") texts.push([path, value]);
    if (typeof value !== "object" || value === null) return value;
    if (Array.isArray(value)) return value.filter(isKept).map((item, index) => unwrap(item, childPath(path, index)));

    const fields: [string, unknown][] = [];
    for (const [key, item] of Object.entries(value)) {
      if (!isKept(item)) continue;
      texts.push([childPath(path, key), key]);
      fields.push([key, unwrap(item, childPath(path, key))]);
    }
    return Object.fromEntries(fields);
  }

  return { value: isKept(draft) ? unwrap(draft, "") : undefined, carried, texts };
}

/** Returns the innermost wrapper at or around a path. */
export function carriedAround({ carried }: Layout, path: string): Carried | undefined {
  const encloses = (outer: string): boolean => path.startsWith(outer) && /^[.[]?$/.test(path.charAt(outer.length));
  return [...carried].findLast(([outer]) => encloses(outer))?.[1];
}

const NO_POSITION = { file: "", line: 0, column: 0 };

/**
 * Converts plain data for the reader of manifests. Problems are traced by their paths, so the tree needs no positions.
 */
export function toTree(value: unknown): Tree {
  const at = NO_POSITION;
  if (value === null || value === undefined) return { at, type: "empty" };
  if (Array.isArray(value)) return { at, type: "list", items: value.map(toTree) };
  if (typeof value !== "object") return { at, type: "text", text: String(value), quoted: typeof value === "string" };
  const entries = Object.entries(value).map(([key, item]) => [key, { at, value: toTree(item) }] as const);
  return { at, type: "map", entries: new Map(entries) };
}
