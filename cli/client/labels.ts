import { UsageError } from "../../libs/base/errors.js";
import { quote } from "../../libs/base/text.js";

export function parseLabels(pairs: readonly string[]): Record<string, string> {
  const labels = new Map<string, string>();
  for (const pair of pairs) {
    const [, key, value] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
    if (key === undefined || value === undefined)
      throw new UsageError(`${quote(pair)} is not a label; write KEY=VALUE`);
    if (labels.has(key)) throw new UsageError(`the label ${quote(key)} is given twice; remove one`);
    labels.set(key, value);
  }
  return Object.fromEntries(labels);
}
