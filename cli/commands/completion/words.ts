/**
 * Splits a command line as far as it has been typed, and removes quotes. The last word is the one under the cursor,
 * and is empty after a space. Shells' own splitting differs: bash's also breaks at `=` and `:`.
 */
export function splitWords(line: string): string[] {
  const words: string[] = [];
  let word: string | undefined;
  for (const [piece, single, double, escaped] of line.matchAll(/'([^']*)'?|"((?:\\.|[^"])*)"?|\\(.?)|./gs)) {
    if (/^(\s|\\\n)$/.test(piece)) {
      if (word !== undefined) words.push(word);
      word = undefined;
    } else word = (word ?? "") + (single ?? double?.replace(/\\(["\\$`])/g, "$1") ?? escaped ?? piece);
  }
  return [...words, word ?? ""];
}
