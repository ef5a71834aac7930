import assert from "node:assert/strict";
import { test } from "node:test";
import { HIDDEN } from "../../../../libs/api/redaction/hide.js";
import { describeFailure, findUntracked, parseOutput } from "./output.js";

const outputOf = (...messages) => parseOutput(messages.map((message) => JSON.stringify(message)).join("\n"));
const hook = (type, more = {}) => ({ type, hook: { resource: { addr: "vm.a" }, action: "create", ...more } });
const error = (summary, more = {}) => ({ type: "diagnostic", diagnostic: { severity: "error", summary, ...more } });
const begun = hook("apply_start");
const failed = hook("apply_errored");
const interrupt = { type: "log", "@message": "\nInterrupt received.\nPlease wait" };

const untrackedCases = [
  ["nothing is left before a resource is begun", [], [], []],
  ["a resource that was begun may exist", [begun], [], ["vm.a"]],
  ["a finished one is named with its id", [begun, hook("apply_complete", { id_value: "7" })], [], ["vm.a (id 7)"]],
  ["one in the state is not lost", [begun, interrupt, failed], ["vm.a"], []],
  ["a provider's refusal is believed", [begun, failed, error("no capacity")], [], []],
  ["a call that was interrupted may have arrived", [begun, interrupt, failed], [], ["vm.a"]],
  ["so may that of a provider that died", [begun, failed, error("Plugin did not respond")], [], ["vm.a"]],
  ["reading a data source makes nothing", [hook("apply_start", { action: "read" })], [], []],
];
for (const [name, messages, inState, expected] of untrackedCases) {
  test(name, () => assert.deepEqual(findUntracked(outputOf(...messages), inState), expected));
}

test("a failure quotes no secret, whole, in lines, escaped, encoded or cut short", () => {
  const secret = 'first "line"\nsecond-line';
  const forms = [secret, "second-line", JSON.stringify(secret).slice(1, -1), Buffer.from(secret).toString("base64")];
  for (const form of forms) {
    assert.equal(describeFailure(outputOf(error("bad", { detail: `got ${form}` })), [secret]), `bad: got ${HIDDEN}`);
  }
  assert.doesNotMatch(describeFailure(outputOf(error(`${"x".repeat(392)}second-line`)), [secret]), /second/);
  assert.equal(describeFailure(parseOutput("panic: second-line\n"), [secret]), `panic: ${HIDDEN}`);
});

test("a failure lists each error once, and only the first few", () => {
  const warning = { diagnostic: { severity: "warning", summary: "old" } };
  const errors = ["a", "a", "b", "c", "d"].map((summary) => error(summary, { address: "vm.a" }));
  assert.equal(describeFailure(outputOf(warning, ...errors), []), "vm.a: a; vm.a: b; vm.a: c; and 1 more");
});
