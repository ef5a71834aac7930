import assert from "node:assert/strict";
import { test } from "node:test";
import { listSome, quote, suggest } from "./text.js";

const suggestions = [
  ["suggests the word with a letter missing", "statc", ["static", "lxd"], 'did you mean "static"?'],
  ["counts swapped letters as one edit", "lcoal", ["local", "coals"], 'did you mean "local"?'],
  ["ignores case", "LXD", ["lxd"], 'did you mean "lxd"?'],
  ["lists the known words if none is close", "amazon", ["static", "lxd"], "known: static, lxd"],
  ["does not suggest a word that shares no letter", "ab", ["cd"], "known: cd"],
  ["says so if no word is known", "a", [], "there are none"],
];
for (const [name, word, known, expected] of suggestions) {
  test(name, () => assert.equal(suggest(word, known), expected));
}

test("a long list is cut, and says how much is left out", () => {
  assert.equal(listSome(["a", "b"], 2), "a, b");
  assert.equal(listSome(["a", "b", "c", "d"], 2), "a, b and 2 more");
});

test("quoted text is escaped and bounded", () => {
  assert.equal(quote("a\nb"), '"a\\nb"');
  assert.equal(quote("x".repeat(81)), `"${"x".repeat(80)}…"`);
});
