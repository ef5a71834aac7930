// A draft is a manifest as plain data, in which values are wrapped with the part of the user's files that they came from.
import { childPath } from "../../libs/model/manifest/field.js";
import type { Tree } from "../../libs/model/manifest/tree.js";
import type { Part } from "./part.js";

export type Fields = Record<string, unknown>;

/**
 * The unit that can be left out of the result. What is not wrapped stands or falls with the nearest wrapper around it:
 * a file whose mode is refused goes as a whole, rather than being written with another mode.
 */
export class Carried {
  readonly from: Part;
  readonly value: unknown;
  /** Whether its resource cannot do without it. */
  readonly isEssential: boolean;

  constructor(from: Part, value: unknown, isEssential = false) {
    this.from = from;
    this.value = value;
    this.isEssential = isEssential;
  }
}

/** Takes a part as it is, or carries a value that was made from it. Undefined if there is no value. */
export function carry(from: Part, ...made: [unknown] | []): Carried | undefined {
  const value = made.length > 0 ? made[0] : from.take();
  return value === undefined ? undefined : new Carried(from, value);
}

export function essential(from: Part, value: unknown): Carried {
  return new Carried(from, value, true);
}

export function isEmpty(value: unknown): boolean {
  if (value instanceof Carried) return value.from.isLeft || isEmpty(value.value);
  return value === undefined || (typeof value === "object" && Object.values(value ?? {}).every(isEmpty));
}

/** Without what is empty, and undefined if that is all of it. */
export function compact(fields: Fields): Fields | undefined {
  const kept = Object.entries(fields).filter(([, value]) => !isEmpty(value));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

/** Turns a list into a map. As when Cluster API reads such a list, the last of a name counts. */
export function byName(entries: readonly (readonly [name: string | undefined, value: Carried | undefined])[]): Fields {
  const found = new Map<string, Carried>();
  for (const [name, value] of entries) {
    if (value === undefined) continue;
    if (name === undefined) {
      value.from.leave("has no name");
      continue;
    }
    found.get(name)?.from.leave(`${name} is given again further down, and can be given only once`);
    found.set(name, value);
  }
  return Object.fromEntries(found);
}

export interface Layout {
  /** Without wrappers, and without what has been left out. */
  readonly value: unknown;
  /** By path, such as `spec.patches[0]`, with each wrapper before those inside it. */
  readonly carried: ReadonlyMap<string, Carried>;
  /** Every key and text, with its path. */
  readonly texts: readonly (readonly [path: string, text: string])[];
}

/** What came from the parts in `without` is passed over too, in order to try the draft without them. */
export function layOut(draft: unknown, without: readonly Part[] = []): Layout {
  const carried = new Map<string, Carried>();
  const texts: [string, string][] = [];
  const isKept = (value: unknown): boolean =>
    value instanceof Carried ? !value.from.isLeft && !without.includes(value.from) : value !== undefined;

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

/** The innermost wrapper at or around a path. */
export function carriedAround({ carried }: Layout, path: string): Carried | undefined {
  const encloses = (outer: string): boolean => path.startsWith(outer) && /^[.[]?$/.test(path.charAt(outer.length));
  return [...carried].findLast(([outer]) => encloses(outer))?.[1];
}

const NOWHERE = { file: "", line: 0, column: 0 };

/** For the reader of manifests. Problems are placed by their paths, so it needs no positions. */
export function treeOf(value: unknown): Tree {
  const at = NOWHERE;
  if (value === null || value === undefined) return { at, type: "empty" };
  if (Array.isArray(value)) return { at, type: "list", items: value.map(treeOf) };
  if (typeof value !== "object") return { at, type: "text", text: String(value), quoted: typeof value === "string" };
  const entries = Object.entries(value).map(([key, item]) => [key, { at, value: treeOf(item) }] as const);
  return { at, type: "map", entries: new Map(entries) };
}
