import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { packageFile } from "../../libs/base/package-files.js";

import { Keyring } from "../../libs/secrets/keyring.js";

export const example = readFileSync(packageFile("examples/web-hosts.yaml"), "utf8");
export const simulatedExample = example.replace("type: local", "type: simulated");

const folders = [];
process.on("exit", () => folders.map((folder) => rmSync(folder, { recursive: true, force: true, maxRetries: 10 })));

/** A folder that goes when the test process ends. */
export function scratch(parent = tmpdir()) {
  const folder = mkdtempSync(join(parent, "oakum-test-"));
  folders.push(folder);
  return folder;
}

export const isAnotherTests = (path) => path.includes("/oakum-test-") && !folders.some((own) => path.startsWith(own));

/** Repeats `check` until it stops throwing, and throws its last error at the deadline. */
export async function eventually(check, timeoutMs = 30_000) {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    const startedAtMs = performance.now();
    try {
      return await check();
    } catch (error) {
      if (performance.now() > deadline) throw error;
      // A check that starts a program must not take the processor from what it waits for.
      await sleep(Math.min(1_000, Math.max(100, performance.now() - startedAtMs)));
    }
  }
}

/** Test options for something that may be unable to run here. In CI that is a failure. */
export function unless(obstacle) {
  if (obstacle && process.env.CI) throw new Error(`cannot run, and CI must run everything: ${obstacle}`);
  return { skip: obstacle ?? false };
}

export const edited = (text, from, to) => {
  const result = text.replace(from, to);
  if (result === text) throw new Error(`the test's edit of ${from} changed nothing`);
  return result;
};

export function freshKeyring() {
  const text = Keyring.generate();
  return new Keyring(() => text, "test");
}

/** How many cases a property test draws. Set OAKUM_TEST_RUNS for a longer run. */
export const sampleSize = (usual) => Number(process.env.OAKUM_TEST_RUNS ?? usual);
