// What nearly every test uses: temporary folders, polling, skipping, and the example manifest.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { packageFile } from "../../libs/base/package-files.js";
import { Keyring } from "../../libs/secrets/keyring.js";

const MIN_POLL_MS = 100;
const MAX_POLL_MS = 1_000;

/** The text of examples/web-hosts.yaml: three local hosts in the cluster `shop`. */
export const example = readFileSync(packageFile("examples/web-hosts.yaml"), "utf8");
export const simulatedExample = example.replace("type: local", "type: simulated");

const scratchFolders = [];
process.on("exit", () => {
  for (const folder of scratchFolders) rmSync(folder, { recursive: true, force: true, maxRetries: 10 });
});

/** Makes a temporary folder, which is deleted when the test's process ends. */
export function scratch(parent = tmpdir()) {
  const folder = mkdtempSync(join(parent, "oakum-test-"));
  scratchFolders.push(folder);
  return folder;
}

/** Whether a path lies in a temporary folder of a test that runs in another process. */
export function belongsToAnotherTest(path) {
  return path.includes("/oakum-test-") && !scratchFolders.some((folder) => path.startsWith(folder));
}

/** Repeats `check` until it stops throwing, and resolves to its result. Throws its last error at the deadline. */
export async function eventually(check, timeoutMs = 30_000) {
  const deadlineMs = performance.now() + timeoutMs;
  for (;;) {
    const startedAtMs = performance.now();
    try {
      return await check();
    } catch (error) {
      if (performance.now() > deadlineMs) throw error;
      // A slow check is followed by as long a pause, so that it does not take the processor from what it waits for.
      const checkMs = performance.now() - startedAtMs;
      await sleep(Math.min(MAX_POLL_MS, Math.max(MIN_POLL_MS, checkMs)));
    }
  }
}

/**
 * Returns options for `test` or `describe` that skip it if there is an `obstacle`, which is a sentence that says why
 * the test cannot run on this machine. In CI an obstacle is an error, so that no test is skipped there unnoticed.
 */
export function unless(obstacle) {
  if (obstacle && process.env.CI) throw new Error(`cannot run, and CI must run everything: ${obstacle}`);
  return { skip: obstacle ?? false };
}

/** Like `text.replace`, but throws if nothing changes, so that a test cannot silently run on the unedited text. */
export function edited(text, from, to) {
  const result = text.replace(from, to);
  if (result === text) throw new Error(`the test's edit of ${from} changed nothing`);
  return result;
}

/** Returns a keyring with a new master key that exists only in memory. */
export function freshKeyring() {
  const text = Keyring.generate();
  return new Keyring(() => text, "test");
}

/** Returns how many cases a property test draws. Set OAKUM_TEST_RUNS for a longer run. */
export function sampleSize(defaultSize) {
  return Number(process.env.OAKUM_TEST_RUNS ?? defaultSize);
}
