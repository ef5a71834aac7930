// Finds the fields of a profile that are templates, and checks them as far as that can be done without a host.
import type { HostProfileSpec } from "../../../api/index.js";
import type { ProfileArea } from "../../../api/profile-areas.js";
import type { Field } from "../../manifest/field.js";
import { SAMPLE_FACTS } from "../../profile/host-view.js";
import { templateOf } from "../../template/cache.js";
import type { TemplateFailure, TemplateScope } from "../../template/template.js";
import type { TemplateField } from "./area-rules.js";
import { AREA_RULES, PROFILE_AREAS, type RulesByArea } from "./areas/index.js";

function fieldsOfArea<Area extends ProfileArea>(area: Area, spec: HostProfileSpec): TemplateField[] {
  const rules: RulesByArea = AREA_RULES;
  const fields = rules[area].templateFields?.(spec[area]) ?? [];
  return fields.map((field) => ({ ...field, path: [area, ...field.path] }));
}

const possibleTemplatesOf = (spec: HostProfileSpec): TemplateField[] =>
  PROFILE_AREAS.flatMap((area) => fieldsOfArea(area, spec));

/** A shell's `${#list}` would start a comment in Jinja, so short fields need `{{` to count as templates. */
function isTemplate({ isAlwaysTemplate, text }: TemplateField): boolean {
  return isAlwaysTemplate === true || text.includes("{{");
}

export function templateFieldsOf(spec: HostProfileSpec): TemplateField[] {
  return possibleTemplatesOf(spec).filter(isTemplate);
}

/** The manifest reader looks for this form of message, so that it can name the line in the file. */
export function describeTemplateFailure({ line, message }: TemplateFailure): string {
  return line === undefined ? message : `line ${line} of the template: ${message}`;
}

/** Describes the variables by their keys alone. Null stands for what depends on the host. */
function shapeOfVariables({ secrets, peers }: HostProfileSpec): TemplateScope {
  const keysOnly = (map: object): object => Object.fromEntries(Object.keys(map).map((key) => [key, null]));
  const host = { name: null, labels: null, address: null, addresses: null, facts: keysOnly(SAMPLE_FACTS) };
  return { values: null, secrets: keysOnly(secrets), peers: keysOnly(peers), host };
}

/** Checks each template by itself, and each field that could be a template and is plain text. */
export function checkTemplateFields(spec: HostProfileSpec, specField: Field): void {
  for (const templateField of possibleTemplatesOf(spec)) {
    const { path, text, whyNoSecrets } = templateField;
    const field = specField.at(...path);
    if (!isTemplate(templateField)) {
      templateField.check?.(text, field);
      continue;
    }

    const template = templateOf(text);
    for (const failure of template.check(shapeOfVariables(spec))) field.report(describeTemplateFailure(failure));
    if (whyNoSecrets && template.mentions("secrets")) field.report(`cannot use secrets, because ${whyNoSecrets}`);
  }
}
