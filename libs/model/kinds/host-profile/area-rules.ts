// What the server needs to know about an area of a profile, and the usual ways to merge one.

import { deepEqual } from "fast-equals";
import type { Field } from "../../manifest/field.js";

/** The value that one profile gives to an area. `owner` names the profile in messages. */
export type OwnedValue<Value> = Readonly<{ owner: string; value: Value }>;

/** A merged value, and a message for each thing on which two owners disagree. */
export type MergeResult<Value> = Readonly<{ value: Value; conflicts: string[] }>;

export type MergeFunction<Value> = (declarations: readonly OwnedValue<Value>[]) => MergeResult<Value>;

/** Returns the text of a Secret's entry, and throws if there is no such entry. */
export type SecretLookup = (name: string, key: string) => string;

export type AreaRules<Value> = Readonly<{
  /** Reports each mistake at `field`, and returns the value to store, with its defaults filled in. */
  admit: (value: Value, field: Field) => Value;
  /** Combines the values of all profiles that reach one host. */
  merge: MergeFunction<Value>;
}>;

/** The rules of an area that can refer to Secrets. */
export type AreaRulesWithSecrets<Value> = AreaRules<Value> &
  Readonly<{
    /** Adds the text of each Secret to a merged value, in place, before it is sent to a host. */
    fillInSecrets: (value: Value, lookUp: SecretLookup) => void;
  }>;

/** Turns a function that checks one entry, and fills in its defaults in place, into the `admit` of a map. */
export function admitEntries<Entry>(
  admitEntry: (key: string, entry: Entry, field: Field) => void,
): AreaRules<Record<string, Entry>>["admit"] {
  return (entries, field) => {
    for (const [key, entry] of Object.entries(entries)) admitEntry(key, entry, field.at(key));
    return entries;
  };
}

function combineIfEqual<Entry>(first: Entry, second: Entry): Entry | undefined {
  return deepEqual(first, second) ? first : undefined;
}

/**
 * Merges maps by key. `noun` names an entry in messages. When two profiles declare one key, `combine` returns the entry
 * that satisfies both, or undefined for a conflict. By default the two have to be equal.
 */
export function mergeEntries<Entry>(
  noun: string,
  combine: (first: Entry, second: Entry) => Entry | undefined = combineIfEqual,
): MergeFunction<Record<string, Entry>> {
  return (declarations) => {
    const declared = declarations.flatMap(({ owner, value }) =>
      Object.entries(value).map(([key, entry]) => ({ owner, key, entry })),
    );
    const merged = new Map<string, OwnedValue<Entry>>();
    const conflicts: string[] = [];

    for (const { owner, key, entry } of declared) {
      const first = merged.get(key) ?? { owner, value: entry };
      const combined = combine(first.value, entry);
      if (combined !== undefined) merged.set(key, { owner: first.owner, value: combined });
      else conflicts.push(`the profiles ${first.owner} and ${owner} disagree on the ${noun} ${key}`);
    }

    const entries = [...merged].map(([key, { value }]) => [key, value] as const);
    return { value: Object.fromEntries(entries), conflicts };
  };
}

/**
 * Merges a single value, on which all profiles that set it have to agree. `unset` is the value of those that do not.
 */
export function mergeSetting<Value>(name: string, unset: Value): MergeFunction<Value> {
  return (declarations) => {
    const given = declarations.filter(({ value }) => value !== unset);
    const asEntries = given.map(({ owner, value }) => ({ owner, value: { [name]: value } }));
    const { value, conflicts } = mergeEntries<Value>("setting")(asEntries);
    return { value: value[name] ?? unset, conflicts };
  };
}
