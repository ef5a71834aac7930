// examples/provider.py, on a real Python.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { runCli } from "../support/commands.js";
import { python, startPythonProvider } from "../support/providers.js";
import { scratch } from "../support/scratch.js";
import { unless } from "../support/skip.js";

const interpreter = await python();

test("the Python provider passes oakum provider check", unless(interpreter.obstacle), async (t) => {
  // The provider calls this program to start and stop instances. It records the action and the zone.
  const program = join(scratch(), "cloud");
  const log = join(scratch(), "log");
  writeFileSync(program, `#!/bin/sh\necho "$1 $4" >>'${log}'\n`, { mode: 0o755 });
  const address = await startPythonProvider(t, interpreter.path, program, "--zone", "a", "--zone", "b");

  const { code, stdout } = await runCli(["provider", "check", address, "--plaintext"]);

  assert.equal(code, 0, stdout);
  assert.equal(stdout.split("\n").at(-2), "7 passed, 0 failed");
  assert.equal(readFileSync(log, "utf8"), "start a\nstop \n");
});
