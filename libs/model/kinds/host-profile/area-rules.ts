// What the server needs to know about an area of a profile, and the usual ways to merge one.

import { deepEqual } from "fast-equals";
import type { Field } from "../../manifest/field.js";

/**
 * The value that one profile gives to an area. `owner` names the profile in messages. A profile that oakum derives has
 * no `priority`, so that it neither overrides another nor is overridden.
 */
export type OwnedValue<Value> = Readonly<{ owner: string; priority?: number | undefined; value: Value }>;

/** A field of a profile whose text is rendered for each host. */
export type TemplateField = Readonly<{
  /** The steps that lead to the field. */
  path: readonly (string | number)[];
  text: string;
  /** If true, the text is always a template. Otherwise it is one only if it has `{{` in it. */
  isAlwaysTemplate?: boolean;
  /** Says why the field may not use Secrets. It is undefined if it may. */
  whyNoSecrets: string | undefined;
  /** Reports what is wrong with the final text. */
  check?(text: string, field: Field): void;
  /** Puts the final text in the place of the template. */
  store(text: string, usesSecret: boolean): void;
}>;

/** The reason for fields whose text shows in plans, in events or in the list of processes. */
export const SHOWN_TO_OTHERS = "other users can see this text; use a file, or a command's environment or input";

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
  /** Lists the fields of the value that can be templates. */
  templateFields?: (value: Value) => TemplateField[];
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

/** Turns a function that lists the template fields of one entry into the `templateFields` of a map. */
export function entryTemplates<Entry>(
  fieldsOf: (entry: Entry) => TemplateField[],
): (entries: Record<string, Entry>) => TemplateField[] {
  return (entries) =>
    Object.entries(entries).flatMap(([key, entry]) =>
      fieldsOf(entry).map((field) => ({ ...field, path: [key, ...field.path] })),
    );
}

/** Describes a field of an entry whose text is no secret. */
export function publicField<Name extends string>(
  entry: Record<Name, string>,
  name: Name,
  check: NonNullable<TemplateField["check"]>,
): TemplateField {
  const store = (text: string): void => {
    entry[name] = text;
  };
  return { path: [name], text: entry[name], whyNoSecrets: SHOWN_TO_OTHERS, check, store };
}

/** Describes each item of a list whose text is no secret. */
export function publicItems(
  items: string[],
  name: string,
  check: (text: string, position: number, field: Field) => void,
): TemplateField[] {
  return items.map((text, position) => ({
    path: [name, position],
    text,
    whyNoSecrets: SHOWN_TO_OTHERS,
    check: (final, field) => check(final, position, field),
    store: (final) => items.splice(position, 1, final),
  }));
}

function outranks({ priority: own }: OwnedValue<unknown>, { priority: other }: OwnedValue<unknown>): boolean {
  return own !== undefined && other !== undefined && own > other;
}

/** How two declarations of one key become one. */
export type EntryMerging<Entry> = Readonly<{
  /** For equal priorities. Returns the entry that satisfies both, or undefined for a conflict. */
  combine?: (first: Entry, second: Entry) => Entry | undefined;
  /** For different priorities. By default the stronger entry replaces the weaker one as a whole. */
  override?: (stronger: Entry, weaker: Entry) => Entry;
}>;

function combineIfEqual<Entry>(first: Entry, second: Entry): Entry | undefined {
  return deepEqual(first, second) ? first : undefined;
}

/**
 * Merges maps by key. `noun` names an entry in messages. The declarations come with the highest priority first. By
 * default, two entries of equal priority have to be equal.
 */
export function mergeEntries<Entry>(
  noun: string,
  { combine = combineIfEqual, override = (stronger) => stronger }: EntryMerging<Entry> = {},
): MergeFunction<Record<string, Entry>> {
  return (declarations) => {
    const declared = declarations.flatMap((declaration) =>
      Object.entries(declaration.value).map(([key, value]) => ({ ...declaration, key, value })),
    );
    const merged = new Map<string, OwnedValue<Entry>>();
    const conflicts: string[] = [];

    for (const next of declared) {
      const first = merged.get(next.key) ?? next;
      const combined = outranks(first, next) ? override(first.value, next.value) : combine(first.value, next.value);
      if (combined !== undefined) merged.set(next.key, { ...first, value: combined });
      else conflicts.push(`the profiles ${first.owner} and ${next.owner} disagree on the ${noun} ${next.key}`);
    }

    const entries = [...merged].map(([key, { value }]) => [key, value] as const);
    return { value: Object.fromEntries(entries), conflicts };
  };
}

/**
 * Merges a single value, on which the profiles of the highest priority that set it have to agree. `unset` is the value
 * of those that do not set it.
 */
export function mergeSetting<Value>(name: string, unset: Value): MergeFunction<Value> {
  return (declarations) => {
    const given = declarations.filter(({ value }) => value !== unset);
    const asEntries = given.map((declaration) => ({ ...declaration, value: { [name]: declaration.value } }));
    const { value, conflicts } = mergeEntries<Value>("setting")(asEntries);
    return { value: value[name] ?? unset, conflicts };
  };
}
