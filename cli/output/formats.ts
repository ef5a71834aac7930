import { escapeInQuotes } from "../../libs/base/escape.js";
import { yamlText } from "../../libs/model/manifest/yaml-text.js";

export type OutputOptions = Readonly<{ output?: "json" | "yaml" }>;

/** In a stream of values, JSON takes one line for each, and YAML one document. */
export function printData(value: unknown, format: "json" | "yaml", { stream = false } = {}): void {
  if (format === "json") process.stdout.write(`${escapeInQuotes(JSON.stringify(value, null, stream ? 0 : 2))}\n`);
  else process.stdout.write(`${stream ? "---\n" : ""}${yamlText(value)}`);
}
