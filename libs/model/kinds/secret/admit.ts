import type { Secret } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import { quote } from "../../../base/text.js";
import type { Field } from "../../manifest/field.js";

export function admitSecret(secret: Whole<Secret>, field: Field): void {
  const keys = Object.keys(secret.spec.data).sort();
  // A Secret that was read from the server has no values, so this also keeps it from erasing the stored ones.
  if (keys.length === 0) field.at("data").report("needs at least one entry");
  for (const key of keys.filter((key) => !/^[A-Za-z0-9._-]{1,253}$/.test(key))) {
    field.at("data", key).report(`${quote(key)} is not a key: use letters, digits, dots, dashes and underscores`);
  }

  // Only the server seals the values, and the status lists the keys.
  secret.spec.sealed = Buffer.alloc(0);
  secret.status = { keys };
}
