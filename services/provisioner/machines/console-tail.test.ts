import assert from "node:assert/strict";
import { test } from "node:test";
import { consoleTailOf } from "./console-tail.js";

const numbers = (first, last) => Array.from({ length: last - first + 1 }, (_, index) => first + index).join("\n");

const cases = [
  ["only the last lines are kept", numbers(1, 100), numbers(86, 100)],
  ["colours and empty lines go", "[\x1b[0;32m  OK  \x1b[0m] Started\r\n\r\n\r\nlogin: ", "[  OK  ] Started\nlogin:"],
  ["a line that was overwritten shows its last state", "10%\r50%\r100%\r\n", "100%"],
  ["other control characters cannot reach a terminal or the database", "a\0b\x07c\x9dd", "a b c d"],
  ["a join token is hidden", "+ TOKEN=oakum1.default.id.secret.pin sh", "+ TOKEN=(hidden-by-oakum) sh"],
  ["a long line is cut", "x".repeat(1_000), "x".repeat(200)],
];
for (const [name, output, tail] of cases) test(name, () => assert.equal(consoleTailOf(output), tail));
