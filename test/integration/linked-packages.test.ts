// pnpm and `npm link` put symbolic links into node_modules.
import assert from "node:assert/strict";
import { cpSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { packageFile } from "../../libs/base/package-files.js";
import { tryRun } from "../../libs/base/programs.js";
import { scratch } from "../support/scratch.js";

test("a command whose output is piped loads its dependencies through symbolic links", async () => {
  const folder = scratch();
  for (const path of ["package.json", "dist/cli/main.js", "dist/cli/bundled"])
    cpSync(packageFile(path), join(folder, path), { recursive: true });
  symlinkSync(packageFile("node_modules"), join(folder, "node_modules"));

  const script = `
    process.argv = [process.execPath, "oakum", "--version"];
    process.on("exit", () => console.log(import.meta.resolve("pino")));
    await import("./dist/cli/main.js");`;
  const { stdout, stderr } = await tryRun([process.execPath, "--input-type=module", "--eval", script], { cwd: folder });
  assert.match(stdout, /pino\.js/, stderr);
  assert.ok(!stdout.includes(folder), `the link was not resolved: ${stdout}`);
});
