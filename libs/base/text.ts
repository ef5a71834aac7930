const MAX_QUOTED_LENGTH = 80;
/** Comparing words costs the product of their lengths, so a longer one gets no suggestion. */
const MAX_SUGGESTED_LENGTH = 100;
const MAX_KNOWN_LISTED = 16;

/** Returns a number with its noun, such as `1 host` or `2 hosts`. */
export function count(amount: number, noun: string): string {
  return `${amount} ${noun}${amount === 1 ? "" : "s"}`;
}

/** Lists the first few names for a message, such as `a, b and 7 more`. */
export function listSome(names: readonly string[], limit = 5): string {
  const listed = names.slice(0, limit).join(", ");
  return names.length <= limit ? listed : `${listed} and ${names.length - limit} more`;
}

/** Quotes a user's text for a message, with its control characters escaped and its length bounded. */
export function quote(text: string): string {
  return JSON.stringify(text.length > MAX_QUOTED_LENGTH ? `${text.slice(0, MAX_QUOTED_LENGTH)}…` : text);
}

/** Counts the edits that turn one word into another. Swapping two neighbouring letters counts as one edit. */
function editDistance(a: string, b: string): number {
  const cell = (row: number[], column: number): number => row[column] ?? Number.POSITIVE_INFINITY;
  // Row i holds the distances between the first i letters of `a` and each prefix of `b`.
  let twoRowsBack: number[] = [];
  let previousRow = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    for (let j = 1; j <= b.length; j++) {
      const byDeletion = cell(previousRow, j) + 1;
      const byInsertion = cell(row, j - 1) + 1;
      const bySubstitution = cell(previousRow, j - 1) + (a[i - 1] === b[j - 1] ? 0 : 1);
      const isSwap = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      const bySwap = isSwap ? cell(twoRowsBack, j - 2) + 1 : Number.POSITIVE_INFINITY;
      row[j] = Math.min(byDeletion, byInsertion, bySubstitution, bySwap);
    }
    twoRowsBack = previousRow;
    previousRow = row;
  }
  return cell(previousRow, b.length);
}

/** Returns the known word of which `word` is most likely a misspelling, if any is close enough. */
export function nearest(word: string, known: Iterable<string>): string | undefined {
  if (word.length > MAX_SUGGESTED_LENGTH) return undefined;
  const maxDistance = Math.max(2, Math.floor(word.length / 3));
  let best: string | undefined;
  let bestDistance = maxDistance + 1;
  for (const candidate of known) {
    if (Math.abs(candidate.length - word.length) >= bestDistance) continue;
    const distance = editDistance(word.toLowerCase(), candidate.toLowerCase());
    if (distance < bestDistance && distance < word.length) {
      best = candidate;
      bestDistance = distance;
    }
  }
  return best;
}

/** Returns the end of a message about an unknown word: the nearest spelling, or else the words that are known. */
export function suggest(word: string, known: readonly string[]): string {
  const guess = nearest(word, known);
  if (guess !== undefined) return `did you mean ${quote(guess)}?`;
  return known.length > 0 ? `known: ${listSome(known, MAX_KNOWN_LISTED)}` : "there are none";
}

/** Formats a time in ISO 8601, to the second. */
export function formatTime(time: Date | number): string {
  return new Date(time).toISOString().replace(/\.\d+/, "");
}
