import assert from "node:assert/strict";
import { test } from "node:test";
import { matchesSelector, parseSelector } from "./labels.js";

const labels = { tier: "web", "example.com/zone": "a", spare: "" };

const selectors: [name: string, selector: string, matches: boolean][] = [
  ["the empty selector matches everything", " ", true],
  ["an equal value matches", "tier=web", true],
  ["two equals signs mean the same as one", "tier == web", true],
  ["every term must match", "tier=web,example.com/zone=b", false],
  ["!= matches a missing key", "rack!=1", true],
  ["!= does not match an equal value", "tier!=web", false],
  ["a bare key matches an empty value", "spare", true],
  ["!key does not match a key that is there", "!spare", false],
  ["a property that objects inherit is not a label", "constructor", false],
];
for (const [name, selector, matches] of selectors) {
  test(name, () => assert.equal(matchesSelector(labels, parseSelector(selector)), matches));
}

for (const selector of ["a=b=c", "=web", "tier=web,", "!tier=web", "tier in (web)"]) {
  test(`${selector} is not a selector`, () => assert.match(parseSelector(selector).problem, /is not a selector term/));
}
