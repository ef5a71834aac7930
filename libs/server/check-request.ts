import { Field, type Findings } from "../model/manifest/field.js";
import { invalidArgument } from "../rpc/errors.js";

/** Checks a request that is not a resource with admission's rules, and throws the first problem that they report. */
export function checkRequest(rules: (root: Field) => void): void {
  const findings: Findings = { problems: [], mentions: [] };
  rules(new Field(findings, 0));
  const [first] = findings.problems;
  if (first) throw invalidArgument(first.path, first.message);
}
