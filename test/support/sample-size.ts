// Sets the length of property tests.

/** Returns how many cases a property test draws. Set OAKUM_TEST_RUNS for a longer run. */
export function sampleSize(defaultSize) {
  return Number(process.env.OAKUM_TEST_RUNS ?? defaultSize);
}
