// Temporary folders that last as long as the process of the test.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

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
