import { escapeInQuotes } from "../../libs/base/escape.js";
import { yamlText } from "../../libs/model/manifest/yaml-text.js";

export type DataFormat = "json" | "yaml";

/** The `--output` option, as the functions that print need it. Without a format, they print text for a person. */
export type OutputOptions = Readonly<{ output?: DataFormat }>;

/** Prints a value for a program to read. In a stream of values, each takes one line of JSON or one YAML document. */
export function printData(value: unknown, format: DataFormat, { stream = false } = {}): void {
  if (format === "json") {
    const indent = stream ? 0 : 2;
    process.stdout.write(`${escapeInQuotes(JSON.stringify(value, null, indent))}\n`);
  } else {
    const separator = stream ? "---\n" : "";
    process.stdout.write(separator + yamlText(value));
  }
}
