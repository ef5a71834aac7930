// The `when` of a profile and of its entries, which is an expression in CEL.
import type { HostProfileSpec } from "../../../api/index.js";
import { fitsCost } from "../../cluster/cost.js";
import type { Field } from "../../manifest/field.js";
import { MAX_COST_STEPS } from "../../manifest/limits.js";
import { ENTRY_NOUNS, entryId, ORDERED_AREAS } from "../../profile/entries.js";

type Conditional = { when?: string | undefined };

/** An entry that has a condition. `id` names it as a plan does. */
export type ConditionalEntry = Readonly<{
  id: string;
  path: readonly string[];
  when: string;
  /** Removes the entry from its profile. */
  remove(): void;
  /** Keeps the entry and removes its condition, so that it can equal the same entry of another profile. */
  keep(): void;
}>;

const UNSET_NAME = "it uses a name that is not set; it sees values, host and peers, and has(values.NAME) tests for one";

/** The library takes a sixth of a second to load, which most commands and most servers need not spend. */
let cel: typeof import("../../cluster/expressions.js") | undefined;

function conditionalsIn(entries: Record<string, Conditional>, noun: string, path: string[]): ConditionalEntry[] {
  return Object.entries(entries).flatMap(([key, entry]) => {
    if (entry.when === undefined) return [];
    const remove = (): boolean => delete entries[key];
    const keep = (): Conditional => Object.assign(entry, { when: undefined });
    return { id: entryId(noun, key), path: [...path, key], when: entry.when, remove, keep };
  });
}

/** Lists the entries that have a condition, with the parts of a file after the file itself. */
export function conditionalEntriesOf(spec: HostProfileSpec): ConditionalEntry[] {
  return [
    ...ENTRY_NOUNS.flatMap((noun) => conditionalsIn(spec[ORDERED_AREAS[noun]], noun, [ORDERED_AREAS[noun]])),
    ...conditionalsIn(spec.repositories, "repository", ["repositories"]),
    ...conditionalsIn(spec.probes, "probe", ["probes"]),
    ...conditionalsIn(spec.firewall?.allow ?? {}, "firewall rule", ["firewall", "allow"]),
    ...Object.entries(spec.files).flatMap(([path, { blocks, lines }]) => [
      ...conditionalsIn(blocks, `file ${path}, block`, ["files", path, "blocks"]),
      ...conditionalsIn(lines, `file ${path}, line`, ["files", path, "lines"]),
    ]),
  ];
}

export function hasConditions(spec: HostProfileSpec): boolean {
  return spec.when !== undefined || conditionalEntriesOf(spec).length > 0;
}

/** Whether the conditions of these profiles can be evaluated now. */
export function canEvaluateConditions(specs: readonly HostProfileSpec[]): boolean {
  return cel !== undefined || !specs.some(hasConditions);
}

export async function loadConditionsFor(specs: readonly HostProfileSpec[]): Promise<void> {
  if (!canEvaluateConditions(specs)) cel = await import("../../cluster/expressions.js");
}

function loadedCel(): NonNullable<typeof cel> {
  if (cel === undefined) throw new Error("loadConditionsFor must come before a profile's conditions are used");
  return cel;
}

function checkCondition(when: string, field: Field): void {
  const withoutStrings = when.replace(/"[^"]*"|'[^']*'/g, "");
  if (/\{\{|\b(and|or|not|is)\b/.test(withoutStrings)) {
    field.report('is in the syntax of Jinja; write CEL, such as values.tls && host.facts.osFamily == "debian"');
    return;
  }
  const problem = loadedCel().expressionProblem(when);
  if (problem) field.report(problem);
}

export function checkConditions(spec: HostProfileSpec, field: Field): void {
  if (spec.when !== undefined) checkCondition(spec.when, field.at("when"));
  for (const { path, when } of conditionalEntriesOf(spec)) checkCondition(when, field.at(...path, "when"));
}

/** Returns whether a condition is true. It throws if the expression fails, or gives anything but true or false. */
export function evaluateCondition(when: string, variables: Readonly<Record<string, unknown>>): boolean {
  const { evaluate, toCel } = loadedCel();
  const mentioned = Object.entries(variables).filter(([name]) => when.includes(name));
  const scope = Object.fromEntries(mentioned.map(([name, value]) => [name, toCel(value)]));

  let result: unknown;
  const isAffordable = fitsCost(MAX_COST_STEPS, () => {
    result = evaluate(when, scope, UNSET_NAME);
  });
  if (!isAffordable) throw new Error("it takes more than 1,000,000 steps; use no loop within a loop");
  if (typeof result !== "boolean") throw new Error('it gives neither true nor false; compare it, as in == "yes"');
  return result;
}
