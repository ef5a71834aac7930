// Says whether a version of Node still gets security fixes.

/** The last day of support for each major version, from the schedule at https://github.com/nodejs/Release. */
const END_OF_LIFE = new Map([
  [20, "2026-04-30"],
  [21, "2024-06-01"],
  [22, "2027-04-30"],
  [23, "2025-06-01"],
  [24, "2028-04-30"],
  [25, "2026-06-01"],
  [26, "2029-04-30"],
]);

/**
 * Returns a sentence if a version such as `20.19.0` is past its end of life. A major version that the table does not
 * know counts as supported.
 */
export function describeEndOfLife(version: string, nowMs: number): string | undefined {
  const major = Number.parseInt(version, 10);
  const lastDay = END_OF_LIFE.get(major);
  const today = new Date(nowMs).toISOString().slice(0, 10);
  if (lastDay === undefined || today <= lastDay) return undefined;
  return `Node.js ${major} has had no security fixes since ${lastDay}`;
}
