import { Document, Scalar, type ToStringOptions, visit } from "yaml";
import { escapeInQuotes } from "../../base/escape.js";

/** Only double quotes have escapes. A block that has no line of text cannot show its indentation, and loses its spaces. */
function needsDoubleQuotes(text: string): boolean {
  return escapeInQuotes(text) !== text || (text.includes("\n") && text.trim() === "");
}

/** YAML that is safe to show on a terminal, and that reads back as the same value. */
export function yamlText(value: unknown, options: ToStringOptions = {}): string {
  // Quoting as for YAML 1.1 keeps `0644`, `22:25` and `no` text in every reader.
  const document = new Document(value, { version: "1.1", aliasDuplicateObjects: false });
  visit(document, {
    Scalar(_, scalar): void {
      if (typeof scalar.value === "string" && needsDoubleQuotes(scalar.value)) scalar.type = Scalar.QUOTE_DOUBLE;
    },
  });
  // A quoted text stays on one line, as the library's folding of it can turn a line of spaces into a backslash.
  return escapeInQuotes(document.toString({ lineWidth: 0, doubleQuotedAsJSON: true, ...options }));
}
