// Looks reasons up in reason-table.ts.
import type { Reference } from "./index.js";
import { REASON_SECTIONS, type ReasonRow, type Severity } from "./reason-table.js";

export type { Severity };

type Sections = typeof REASON_SECTIONS;

/** A reason that is in the table. Conditions and waits are made only with these. */
export type Reason = { [Heading in keyof Sections]: keyof Sections[Heading] }[keyof Sections];

const ROWS = new Map<string, ReasonRow>(Object.values(REASON_SECTIONS).flatMap((section) => Object.entries(section)));

const isReason = (word: string): word is Reason => ROWS.has(word);

/** Converts a stored reason, which a newer release may have written, so that it can be passed on. */
export const knownReason = (word: string): Reason => (isReason(word) ? word : "Unrecognised");

const rowOf = (reason: string): ReasonRow => ROWS.get(reason) ?? REASON_SECTIONS["Any resource"].Unrecognised;

export const severityOf = (reason: string): Severity => rowOf(reason).severity;

export const isFailure = (reason: string): boolean => severityOf(reason) === "failing";

/** Returns what a user can do about a reason, or the empty string if it clears by itself. */
export function remedyOf(reason: string, subject?: Pick<Reference, "kind" | "name">): string {
  const { remedy, remedyFor } = rowOf(reason);
  if (subject === undefined) return remedy;
  return (remedyFor?.[subject.kind] ?? remedy).replaceAll("NAME", () => subject.name);
}

const URGENCIES: Readonly<Record<Severity, number>> = { failing: 0, working: 2, waiting: 3, resting: 4, ok: 5 };
const URGENCY_OF_BLOCKING = 1;

/** Ranks a reason. Of several, the one with the lowest rank best explains why something is not ready. */
export function urgencyOf(reason: string): number {
  const { severity, blocks } = rowOf(reason);
  return blocks ? URGENCY_OF_BLOCKING : URGENCIES[severity];
}
