// Skips the tests that this machine cannot run.

/**
 * Returns options for `test` or `describe` that skip it if there is an `obstacle`, which is a sentence that says why
 * the test cannot run on this machine. In CI an obstacle is an error, so that no test is skipped there unnoticed.
 */
export function unless(obstacle) {
  if (obstacle && process.env.CI) throw new Error(`cannot run, and CI must run everything: ${obstacle}`);
  return { skip: obstacle ?? false };
}
