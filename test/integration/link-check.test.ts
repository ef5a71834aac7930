// Runs scripts/check-links.mjs on a small tree that has one link of each kind.
import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { packageFile } from "../../libs/base/package-files.js";
import { tryRun } from "../../libs/base/programs.js";
import { scratch } from "../support/scratch.js";

// The paths are built from this name, so that the check does not take them for mentions of the real manual.
const MANUAL = "docs";

test("the link check reports the broken links and mentions, and only those", async () => {
  const cwd = scratch();
  mkdirSync(join(cwd, MANUAL));
  const page = [
    "# The `local` host's [name](../main.ts)",
    "## Steps",
    "## Steps",
    "[a](#the-local-hosts-name) [b](page.md#steps-1) [c](https://example.invalid/gone.md) `[d](code.md)`",
    "| Links |\n| --- |\n| [e](gone.md) [f](page.md#steps-2) ![g](gone.png) |",
  ];
  writeFileSync(join(cwd, MANUAL, "page.md"), page.join("\n\n"));
  writeFileSync(join(cwd, "main.ts"), `// See ${MANUAL}/page.md#steps, ${MANUAL}/old.md and /other/${MANUAL}/x.md.`);

  const { code, stderr } = await tryRun([process.execPath, packageFile("scripts/check-links.mjs")], { cwd });

  assert.equal(code, 1);
  assert.deepEqual(stderr.trim().split("\n"), [
    `${MANUAL}/page.md: gone.md: there is no such file`,
    `${MANUAL}/page.md: page.md#steps-2: that page has no such heading`,
    `${MANUAL}/page.md: gone.png: there is no such file`,
    `main.ts: ${MANUAL}/old.md: there is no such file`,
  ]);
});
