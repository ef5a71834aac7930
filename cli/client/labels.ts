import { UsageError } from "../../libs/base/errors.js";
import { quote } from "../../libs/base/text.js";

/** Parses words of the form `KEY=VALUE`. */
export function parseLabels(pairs: readonly string[]): Record<string, string> {
  const labels = new Map<string, string>();
  for (const pair of pairs) {
    const separator = pair.indexOf("=");
    if (separator < 1) throw new UsageError(`${quote(pair)} is not a label; write KEY=VALUE`);

    const key = pair.slice(0, separator);
    if (labels.has(key)) throw new UsageError(`the label ${quote(key)} is given twice; remove one`);
    labels.set(key, pair.slice(separator + 1));
  }
  return Object.fromEntries(labels);
}
