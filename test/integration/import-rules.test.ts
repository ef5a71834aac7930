// scripts/check-imports.mjs, which `npm run lint` runs, on small trees of made-up files.
import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { packageFile } from "../../libs/base/package-files.js";
import { tryRun } from "../../libs/base/programs.js";
import { scratch } from "../support/scratch.js";

/** Checks a tree of these files. Each has the one line that is given for it. */
function checkImports(files) {
  const cwd = scratch();
  for (const [file, line] of Object.entries(files)) {
    mkdirSync(dirname(join(cwd, file)), { recursive: true });
    writeFileSync(join(cwd, file), `${line}\n`);
  }
  return tryRun([process.execPath, packageFile("scripts/check-imports.mjs")], { cwd });
}

const importOf = (path) => `import { x } from "${path}.js";`;

test("the linter lets imports through that follow the order of the folders", async () => {
  const { code, stderr } = await checkImports({
    "cli/a.ts": importOf("../services/topology/service"),
    "services/topology/a.ts": importOf("../../libs/store/store"),
    "services/node-agent/hub/a.ts": importOf("../shared/hardware"),
    "libs/model/machine/a.ts": importOf("../../store/writes"),
    "libs/store/a.test.ts": importOf("../../cli/main"),
  });
  assert.deepEqual([code, stderr], [0, ""]);
});

test("the linter refuses each import that goes against that order", async () => {
  const refused = {
    "libs/store/a.ts": ["../../services/topology/service", "only the libraries before it"],
    "libs/store/b.ts": ["../model/machine/records", "only the libraries before it"],
    "libs/new/a.ts": ["../base/text", "has no place in LIBRARIES"],
    "services/topology/cluster/a.ts": ["../../provisioner/service", "over gRPC"],
    "services/provisioner/a.ts": ["../../cli/main", "over gRPC"],
    "services/node-agent/agent/balancer/a.ts": ["../../../../libs/store/store", "never sees the database"],
    "services/node-agent/hub/a.ts": ["../agent/drivers/facts", "belongs in services/node-agent/shared"],
  };
  const files = Object.entries(refused).map(([file, [path]]) => [file, importOf(path)]);
  const { code, stderr } = await checkImports(Object.fromEntries(files));
  assert.equal(code, 1);
  for (const [file, [, reason]] of Object.entries(refused)) {
    assert.match(stderr, new RegExp(`^error: ${file} imports .*${reason}`, "m"));
  }
});

test("the linter finds a cycle of files that only types close, and one of folders whose files form none", async () => {
  const { code, stderr } = await checkImports({
    "libs/base/a.ts": importOf("./b"),
    "libs/base/b.ts": 'import type { X } from "./a.js";',
    "cli/left/a.ts": importOf("../right/deep/b"),
    "cli/right/c.ts": 'await import("../left/d.js");',
  });
  assert.equal(code, 1);
  assert.match(stderr, /a cycle runs through libs\/base\/a.ts, libs\/base\/b.ts:/);
  assert.match(
    stderr,
    /a cycle runs through cli\/left, cli\/right:\n {2}cli\/left\/a.ts imports cli\/right\/deep\/b.ts\n/,
  );
});
