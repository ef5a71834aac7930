import { isObject } from "../../base/objects.js";
import { quote } from "../../base/text.js";
import type { Field } from "../manifest/field.js";

/** Checks a name that templates and conditions write after a dot, where a dash would be a minus. */
export function checkIdentifier(name: string, field: Field): void {
  if (/^[A-Za-z_]\w{0,99}$/.test(name)) return;
  field.report(`${quote(name)} cannot be used in a template; use letters, digits and _, and start with a letter`);
}

export function checkValues(values: Readonly<Record<string, unknown>>, field: Field): void {
  for (const [name, value] of Object.entries(values)) {
    checkIdentifier(name, field.at(name));
    if (value === null || value === undefined) field.at(name).report('has no value; give one, write "", or remove it');
  }
}

export function checkHostValues(hostValues: Readonly<Record<string, unknown>>, field: Field): void {
  for (const [host, values] of Object.entries(hostValues)) {
    field.at(host).requireName(host);
    if (isObject(values)) checkValues(values, field.at(host));
    else field.at(host).report("expected the host's values, such as {port: 8080}");
  }
}
