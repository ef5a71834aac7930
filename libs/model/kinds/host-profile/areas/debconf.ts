import type { DebconfAnswer } from "../../../../api/index.js";
import { quote } from "../../../../base/text.js";
import type { Field } from "../../../manifest/field.js";
import {
  type AreaRules,
  admitEntries,
  entryTemplates,
  mergeEntries,
  publicField,
  type TemplateField,
} from "../area-rules.js";
import { checkPackageName } from "./packages.js";

const TYPES = ["string", "boolean", "select", "multiselect", "password"];

function admitAnswer(question: string, answer: DebconfAnswer, field: Field): void {
  const [, owner] = /^([\w+.-]+)\/[\w+./-]{1,200}$/.exec(question) ?? [];
  if (owner === undefined) field.report(`${quote(question)} is not a question's name, such as postfix/mailname`);
  answer.package ||= owner ?? "";
  if (answer.package !== "") checkPackageName(answer.package, field.at("package"));
  answer.type = field.at("type").choose(answer.type, TYPES);
}

/** debconf reads one answer from each line. It joins a line that ends in a backslash, and trims the ends. */
function checkValue(value: string, { type }: DebconfAnswer, field: Field): void {
  if (/\p{Cc}|^\s|[\s\\]$/u.test(value)) {
    field.report("must be one line, with no space at an end and no backslash at its end");
  } else if (type === "boolean" && value !== "true" && value !== "false") {
    field.report("must be true or false");
  }
}

function valueFieldOf(answer: DebconfAnswer): TemplateField[] {
  const field = publicField(answer, "value", (value, at) => checkValue(value, answer, at));
  const whyNoSecrets = "every user can read debconf's answers, except those of the type password";
  return [{ ...field, whyNoSecrets: answer.type === "password" ? undefined : whyNoSecrets }];
}

export const debconfRules: AreaRules<Record<string, DebconfAnswer>> = {
  admit: admitEntries(admitAnswer),
  merge: mergeEntries("debconf answer"),
  templateFields: entryTemplates(valueFieldOf),
};
