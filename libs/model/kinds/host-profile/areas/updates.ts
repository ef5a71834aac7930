import { UpdateScope, type Updates } from "../../../../api/index.js";
import { quote } from "../../../../base/text.js";
import type { Field } from "../../../manifest/field.js";
import { admitWindow } from "../../../rules/window.js";
import { type AreaRules, mergeSetting } from "../area-rules.js";

const PACKAGE_PATTERN = /^[A-Za-z0-9+._*-]{1,128}$/;
const SERVICE_PATTERN = /^[A-Za-z0-9:@._*-]{1,128}$/;
const MAX_WILDCARDS = 3;

function checkPatterns(patterns: readonly string[], form: RegExp, noun: string, field: Field): void {
  for (const [position, pattern] of patterns.entries()) {
    const wildcards = pattern.split("*").length - 1;
    if (form.test(pattern) && wildcards <= MAX_WILDCARDS) continue;
    field.at(position).report(`${quote(pattern)} is not ${noun}, with * at most three times`);
  }
}

function admitUpdates(updates: Updates | undefined, field: Field): Updates | undefined {
  if (updates === undefined) return undefined;

  updates.scope = field.at("scope").enumValue(updates.scope, UpdateScope, UpdateScope.SECURITY);
  checkPatterns(updates.exclude, PACKAGE_PATTERN, "a package name", field.at("exclude"));
  checkPatterns(updates.neverRestart, SERVICE_PATTERN, "a service's name", field.at("neverRestart"));
  updates.neverRestart = updates.neverRestart.map((pattern) => pattern.replace(/\.service$/, ""));
  if (updates.window) admitWindow(updates.window, field.at("window"));
  return updates;
}

export const updateRules: AreaRules<Updates | undefined> = {
  admit: admitUpdates,
  merge: mergeSetting<Updates | undefined>("updates", undefined),
};
