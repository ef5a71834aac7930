// Checks `after` and `onChange`, and that the entries of one profile do not contradict each other.
import type { HostProfileSpec } from "../../../api/index.js";
import { nearest, quote } from "../../../base/text.js";
import type { Field } from "../../manifest/field.js";
import { findContradictions } from "../../profile/contradictions.js";
import { ENTRY_NOUNS, entryId, ORDERED_AREAS, orderedEntriesOf, parseEntryId } from "../../profile/entries.js";
import { conditionalEntriesOf, hasConditions } from "./conditions.js";

const MAX_DEPENDENCIES = 100;
const MAX_NAMED_DEPENDENCIES = 1_000;

/** Returns the field of an entry, below the field of its profile's spec. */
export function fieldOfEntry(id: string, specField: Field): Field {
  const parsed = parseEntryId(id);
  return parsed ? specField.at(ORDERED_AREAS[parsed.noun], parsed.key) : specField;
}

function admitEntryId(given: string, field: Field): string {
  const parsed = parseEntryId(given);
  if (parsed)
    return entryId(parsed.noun, parsed.noun === "service" ? parsed.key.replace(/\.service$/, "") : parsed.key);

  const [, word = "", key] = /^([a-z]+)[ :./]+(.+)$/i.exec(given) ?? [];
  const noun = nearest(word, ENTRY_NOUNS);
  const advice = noun
    ? `did you mean ${quote(`${noun} ${key}`)}?`
    : 'write its kind and its name, as in "service nginx"';
  field.report(`${quote(given)} does not name an entry; ${advice}`);
  return given;
}

function admitEntryIds(given: readonly string[], field: Field): string[] {
  if (given.length > MAX_DEPENDENCIES) field.report(`is limited to ${MAX_DEPENDENCIES} entries`);
  return [...new Set(given.map((id, position) => admitEntryId(id, field.at(position))))];
}

export function admitOrder(spec: HostProfileSpec, field: Field): void {
  const problemsBefore = field.problemCount;
  let total = 0;
  for (const { id, entry } of orderedEntriesOf(spec)) {
    if (entry.after.length > 0) entry.after = admitEntryIds(entry.after, fieldOfEntry(id, field).at("after"));
    if ("onChange" in entry) entry.onChange = admitEntryIds(entry.onChange, fieldOfEntry(id, field).at("onChange"));
    total += entry.after.length;
  }
  if (total > MAX_NAMED_DEPENDENCIES) field.report("is limited to 1,000 items under after; split the profile");
  if (field.problemCount > problemsBefore) return;

  // Entries with conditions may never meet on one host, so they are compared only once a host is known.
  const unconditional = hasConditions(spec) ? structuredClone(spec) : spec;
  for (const conditional of conditionalEntriesOf(unconditional)) conditional.remove();
  for (const { id, field: name, message } of findContradictions(unconditional)) {
    fieldOfEntry(id, field)
      .at(...(name ? [name] : []))
      .report(message);
  }
}
