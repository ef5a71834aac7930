// Derives a variant of a text, such as a manifest, for one test.

/** Like `text.replace`, but throws if nothing changes, so that a test cannot silently run on the unedited text. */
export function edited(text, from, to) {
  const result = text.replace(from, to);
  if (result === text) throw new Error(`the test's edit of ${from} changed nothing`);
  return result;
}
