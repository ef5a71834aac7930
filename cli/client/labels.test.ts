import assert from "node:assert/strict";
import { test } from "node:test";
import { parseLabels } from "./labels.js";

const accepted = [
  ["reads each pair", ["role=web", "site=berlin"], { role: "web", site: "berlin" }],
  ["allows an empty value", ["canary="], { canary: "" }],
  ["splits at the first equals sign", ["query=a=b"], { query: "a=b" }],
];
for (const [name, pairs, want] of accepted) test(name, () => assert.deepEqual(parseLabels(pairs), want));

const refused = [
  ["refuses a word without a value", ["role"], /is not a label/],
  ["refuses an empty key", ["=web"], /is not a label/],
  ["refuses a key that is given twice", ["role=web", "role=db"], /given twice/],
];
for (const [name, pairs, message] of refused) test(name, () => assert.throws(() => parseLabels(pairs), message));
