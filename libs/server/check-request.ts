import { Field, type Findings } from "../model/manifest/field.js";
import { invalidArgument } from "../rpc/errors.js";

/** Runs admission's rules on a request that is no resource, and throws their first objection. */
export function checkRequest(rules: (root: Field) => void): void {
  const findings: Findings = { problems: [], mentions: [] };
  rules(new Field(findings, 0));
  const [first] = findings.problems;
  if (first) throw invalidArgument(first.path, first.message);
}
