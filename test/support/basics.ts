import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { packageFile } from "../../libs/base/package-files.js";

export const example = readFileSync(packageFile("examples/web-hosts.yaml"), "utf8");
export const simulatedExample = example.replace("type: local", "type: simulated");

/** A folder that goes when the test process ends. */
export function scratch(parent = tmpdir()) {
  const folder = mkdtempSync(join(parent, "oakum-test-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true, maxRetries: 10 }));
  return folder;
}

/** Repeats `check` until it stops throwing, and throws its last error at the deadline. */
export async function eventually(check, timeoutMs = 30_000) {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (performance.now() > deadline) throw error;
      await sleep(100);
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
