import { Document, Scalar, type ToStringOptions, visit } from "yaml";
import { escapeInQuotes } from "../../base/escape.js";

/**
 * Text that needs escapes must be in double quotes, as no other style has them. So must blank text of several lines: a
 * block scalar cannot show its indentation without a line of text, and would lose the spaces.
 */
function needsDoubleQuotes(text: string): boolean {
  return escapeInQuotes(text) !== text || (text.includes("\n") && text.trim() === "");
}

/** Writes YAML that is safe to show on a terminal, and that reads back as the same value. */
export function yamlText(value: unknown, options: ToStringOptions = {}): string {
  // With the quoting rules of YAML 1.1, every reader takes `0644`, `22:25` and `no` as text.
  const document = new Document(value, { version: "1.1", aliasDuplicateObjects: false });
  visit(document, {
    Scalar(_, scalar): void {
      if (typeof scalar.value === "string" && needsDoubleQuotes(scalar.value)) scalar.type = Scalar.QUOTE_DOUBLE;
    },
  });
  // Quoted text stays on one line, because the library's folding can turn a line of spaces into a backslash.
  return escapeInQuotes(document.toString({ lineWidth: 0, doubleQuotedAsJSON: true, ...options }));
}
