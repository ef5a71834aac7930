import assert from "node:assert/strict";
import { test } from "node:test";
import { cloudConfigProblem } from "./boot.js";

const configs = [
  ["an empty cloud-config is accepted", "", undefined],
  ["commands in a list are accepted", "runcmd: [date]", undefined],
  ["a single command is refused, as oakum must add its own", "runcmd: date", "runcmd must be a list"],
  ["a list is not cloud-config", "- a", "it must be keys and values"],
  ["a syntax error is placed, but not quoted", "a: 1\npassword: b: c", "it is not YAML at its line 2"],
];
for (const [name, text, problem] of configs) test(name, () => assert.equal(cloudConfigProblem(text), problem));
