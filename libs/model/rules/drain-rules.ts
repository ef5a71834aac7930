import { DrainBehavior, type DrainRule } from "../../api/index.js";
import { hasLabels } from "../../api/labels.js";
import type { Field } from "../manifest/field.js";
import { checkLabels } from "./metadata.js";

const MAX_RULES = 64;

const labelsOf = ({ selector }: DrainRule): Readonly<Record<string, string>> => selector?.matchLabels ?? {};

/** Whether `wide` matches every pod that `narrow` matches. */
function covers(wide: DrainRule, narrow: DrainRule): boolean {
  if (!hasLabels(labelsOf(narrow), labelsOf(wide))) return false;
  if (wide.namespaces.length === 0) return true;
  return narrow.namespaces.length > 0 && narrow.namespaces.every((name) => wide.namespaces.includes(name));
}

function checkRule(rule: DrainRule, field: Field): void {
  checkLabels(labelsOf(rule), field.at("selector", "matchLabels"));
  field.at("namespaces").requireDistinct(rule.namespaces);
  for (const [index, name] of rule.namespaces.entries()) field.at("namespaces", index).requireName(name);
  field.at("behavior").enumValue(rule.behavior, DrainBehavior, DrainBehavior.UNSPECIFIED);

  if (rule.behavior !== DrainBehavior.SKIP) return;
  if (rule.order !== 0) field.at("order").report("pods that are skipped have no turn; remove it");
  if (Object.keys(labelsOf(rule)).length === 0 && rule.namespaces.length === 0) {
    field.report("would skip every pod; give selector.matchLabels or namespaces");
  }
}

/** The first rule that matches a pod applies to it, so a rule that an earlier one covers is reported. */
export function checkDrainRules(rules: readonly DrainRule[], field: Field): void {
  if (rules.length > MAX_RULES) {
    field.report(`has ${rules.length} rules, and at most ${MAX_RULES} are allowed; give pods a label in common`);
    return;
  }
  for (const [index, rule] of rules.entries()) {
    checkRule(rule, field.at(index));
    const earlier = rules.slice(0, index).findIndex((other) => covers(other, rule));
    if (earlier >= 0) {
      field
        .at(index)
        .report(`never applies, as drainRules[${earlier}] matches its pods first; move it up, or remove it`);
    }
  }
}
