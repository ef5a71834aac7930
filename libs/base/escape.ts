// Text from manifests and hosts must not be able to move the cursor, fake a line or reorder what a reader sees.

/** Control characters, those that set the direction of text, and Unicode's own line and paragraph separators. */
const UNSAFE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** Tabs and line feeds are part of the layout of a document. */
const isLayout = (character: string): boolean => character === "\n" || character === "\t";

function hexOf(character: string, digits: number): string {
  return character.charCodeAt(0).toString(16).padStart(digits, "0");
}

/** Escapes the unsafe characters of a text that people read as one line. Line feeds and tabs are escaped too. */
export function printable(text: string): string {
  return text.replace(UNSAFE, (character) =>
    character <= "\xff" ? `\\x${hexOf(character, 2)}` : `\\u${hexOf(character, 4)}`,
  );
}

/** Escapes the unsafe characters of a text that people read, but keeps its line feeds and tabs. */
export function printableLines(text: string): string {
  return text.replace(UNSAFE, (character) => (isLayout(character) ? character : printable(character)));
}

/**
 * Escapes the unsafe characters of a JSON document, or of YAML that has them only between double quotes. Both formats
 * read `\uXXXX` there as the character itself, so the document keeps its meaning.
 */
export function escapeInQuotes(document: string): string {
  return document.replace(UNSAFE, (character) => (isLayout(character) ? character : `\\u${hexOf(character, 4)}`));
}
