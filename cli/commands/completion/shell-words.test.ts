import assert from "node:assert/strict";
import { test } from "node:test";
import { splitWords } from "./shell-words.js";

const cases = [
  ["splits at any amount of white space", "a  b\tc", ["a", "b", "c"]],
  ["ends with an empty word after a space", "a ", ["a", ""]],
  ["keeps spaces inside quotes", `'a b' "c d"`, ["a b", "c d"]],
  ["accepts a quote that is not closed yet", "a 'b c", ["a", "b c"]],
  ["keeps an empty quoted word", "a '' b", ["a", "", "b"]],
  ["removes the backslash before a space", "my\\ file", ["my file"]],
  ["unescapes only special characters inside double quotes", '"\\"\\n"', ['"\\n']],
  ["treats a continued line as a space", "a\\\nb", ["a", "b"]],
  ["does not split at = or :", "--hub=a:1", ["--hub=a:1"]],
];
for (const [name, line, want] of cases) test(name, () => assert.deepEqual(splitWords(line), want));
