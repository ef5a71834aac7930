/**
 * Matches a single-quoted string, a double-quoted string, an escaped character, or any other character. Quotes may be
 * open.
 */
const PIECE = /'(?<singleQuoted>[^']*)'?|"(?<doubleQuoted>(?:\\.|[^"])*)"?|\\(?<escaped>.?)|./gs;

/** Matches white space, or a backslash that continues the line. */
const SEPARATOR = /^(\s|\\\n)$/;

function unquote(piece: RegExpExecArray): string {
  const { singleQuoted, doubleQuoted, escaped } = piece.groups ?? {};
  if (doubleQuoted !== undefined) return doubleQuoted.replace(/\\(["\\$`])/g, "$1");
  return singleQuoted ?? escaped ?? piece[0];
}

/**
 * Splits a partly typed command line into words, and removes their quotes. The last word is the one under the cursor,
 * and is empty after a space. The shells' own splitting is not used because it varies: bash also splits at `=` and `:`.
 */
export function splitWords(line: string): string[] {
  const words: string[] = [];
  let word: string | undefined;
  for (const piece of line.matchAll(PIECE)) {
    if (SEPARATOR.test(piece[0])) {
      if (word !== undefined) words.push(word);
      word = undefined;
    } else {
      word = (word ?? "") + unquote(piece);
    }
  }
  return [...words, word ?? ""];
}
