// Text from manifests and hosts must not be able to move the cursor, fake a line or reorder what a reader sees.

/** Control characters, those that set the direction of text, and Unicode's own line and paragraph separators. */
const UNSAFE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** Tabs and line feeds are part of the layout of a document. */
const isLayout = (character: string): boolean => character === "\n" || character === "\t";

const hexOf = (character: string, digits: number): string => character.charCodeAt(0).toString(16).padStart(digits, "0");

/** One line for people to read. */
export function printable(text: string): string {
  return text.replace(UNSAFE, (character) =>
    character <= "\xff" ? `\\x${hexOf(character, 2)}` : `\\u${hexOf(character, 4)}`,
  );
}

/** Several lines for people to read. */
export function printableLines(text: string): string {
  return text.replace(UNSAFE, (character) => (isLayout(character) ? character : printable(character)));
}

/**
 * For JSON, and for YAML that has such characters only between double quotes. Both read `\uXXXX` there as the
 * character itself, so the document keeps its meaning.
 */
export function escapeInQuotes(document: string): string {
  return document.replace(UNSAFE, (character) => (isLayout(character) ? character : `\\u${hexOf(character, 4)}`));
}
