// Makes every use of an unknown name fail. Even in its strict mode, the engine lets one pass through a filter or an
// operator, so that `{{ values.prot | int }}` would print 0. Each reference is therefore wrapped in a test.
import type { Reference, TemplateNames } from "./references.js";

/** The functions that a guarded template calls, each with the index of the reference or attribute that has failed. */
export const GUARD_FUNCTIONS = {
  unknown: "oakum_unknown",
  textAsCondition: "oakum_text_as_condition",
  requireItems: "oakum_require_items",
} as const;

/** Nothing defines this name, so it stands for an undefined value. */
const UNDEFINED = "oakum_undefined";

/** YAML 1.1 reads these words as false. Manifests read them as text, and any text but the empty one is true. */
const FALSE_WORDS = JSON.stringify(["no", "No", "NO", "off", "Off", "OFF", "false", "False", "FALSE"]);

type Replacement = Readonly<{ start: number; end: number; text: string }>;

function guardOf({ parts, use }: Reference, index: number): string {
  const whole = parts.join("");
  const isDefined = parts.map((_, last) => `${parts.slice(0, last + 1).join("")} is defined`).join(" and ");
  if (use === "optional") return `(${whole} if ${isDefined} else ${UNDEFINED})`;

  const guarded = `(${whole} if ${isDefined} else ${GUARD_FUNCTIONS.unknown}(${index}))`;
  if (use !== "condition" || parts[0] !== "values") return guarded;
  return `(${GUARD_FUNCTIONS.textAsCondition}(${index}) if ${guarded} in ${FALSE_WORDS} else ${guarded})`;
}

/** Returns the template with its guards. Each line keeps its number. */
export function withGuards(source: string, { references, mappedAttributes }: TemplateNames): string {
  const replacements: Replacement[] = references.flatMap((reference, index) => {
    if (reference.use === "call") return [];
    const { start, end } = reference;
    const lineBreaks = source.slice(start, end).replace(/[^\n]/g, "");
    return { start, end, text: guardOf(reference, index) + lineBreaks };
  });
  for (const [index, { end }] of mappedAttributes.entries()) {
    replacements.push({ start: end, end, text: `|${GUARD_FUNCTIONS.requireItems}(${index})` });
  }

  let guarded = "";
  let copiedTo = 0;
  for (const { start, end, text } of replacements.sort((a, b) => a.start - b.start)) {
    guarded += source.slice(copiedTo, start) + text;
    copiedTo = end;
  }
  return guarded + source.slice(copiedTo);
}
