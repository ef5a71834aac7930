// The script that `oakum completion bash` prints, in a real bash on a terminal.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { findProgram, tryRun } from "../../libs/base/programs.js";
import { CLI } from "../support/commands.js";
import { scratch } from "../support/scratch.js";
import { unless } from "../support/skip.js";

const missingProgram = ["bash", "script"].find((name) => !findProgram(name));

test("Tab completes in a real bash", unless(missingProgram && `${missingProgram} is not installed`), async () => {
  const home = scratch();
  mkdirSync(join(home, "bin"));
  symlinkSync(CLI, join(home, "bin/oakum"));
  writeFileSync(join(home, "my fleet.yaml"), "");
  writeFileSync(join(home, "rc"), 'cd; PATH=~/bin:$PATH; eval "$(oakum completion bash)"');
  const typed = {
    "oakum mach\tret\t": "oakum machine retry",
    "oakum get hostp\t--output=j\t": "oakum get hostprofiles --output=json",
    "oakum apply -f my\t": "oakum apply -f my fleet.yaml",
  };
  // Ctrl-A goes to the start of the line, so that it is written down and not run.
  const keys = Object.keys(typed).map((line) => `${line}\x01echo >>lines \n`);
  writeFileSync(join(home, "keys"), `${keys.join("")}exit\n`);
  // `script` gives bash a terminal. Its input stays open until bash has ended.
  const session = "mkfifo input; exec 3<>input; cat keys >&3; script -qec 'bash --rcfile rc -i' /dev/null <&3";
  const { code, stdout } = await tryRun(["bash", "-c", `cd; ${session}`], {
    env: { HOME: home, TERM: "dumb", INPUTRC: "/dev/null", SHELL: findProgram("bash") },
    timeoutMs: 120_000,
  });
  assert.equal(code, 0, stdout);
  assert.deepEqual(readFileSync(join(home, "lines"), "utf8").trim().split("\n"), Object.values(typed), stdout);
});
