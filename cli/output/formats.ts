import { stringify } from "yaml";

export type OutputOptions = Readonly<{ output?: "json" | "yaml" }>;

/** In a stream of values, JSON takes one line for each, and YAML one document. */
export function printData(value: unknown, format: "json" | "yaml", { stream = false } = {}): void {
  if (format === "json") process.stdout.write(`${JSON.stringify(value, null, stream ? 0 : 2)}\n`);
  // Quoting as for YAML 1.1 keeps `0644`, `22:25` and `no` text in every reader.
  else
    process.stdout.write(
      `${stream ? "---\n" : ""}${stringify(value, { version: "1.1", lineWidth: 0, aliasDuplicateObjects: false })}`,
    );
}
