// Runs `npm run cases` on the Cluster API files in test/fixtures. Each set gets a server of its own.
import assert from "node:assert/strict";
import { test } from "node:test";
import { packageFile } from "../../libs/base/package-files.js";
import { tryRun } from "../../libs/base/programs.js";

test("a template and an export, both with much to rename and leave out, become Ready", async () => {
  const argv = [process.execPath, packageFile("dist/test/cases/main.js"), packageFile("test/fixtures/cluster-api")];
  const { code, stdout, stderr } = await tryRun(argv, { timeoutMs: 600_000 });
  assert.equal(code, 0, stdout + stderr);
  assert.match(stdout, /^ok export: 2 Ready.*\nok template: 1 Ready.*\n2 passed, 0 failed\n$/);
});
