import assert from "node:assert/strict";
import { test } from "node:test";
import { Claim } from "../../api/index.js";
import { newClaim, purposeOf } from "./claims.js";

const CASES = [
  ["a claim with nothing set has no purpose", {}, undefined],
  ["a claim that only names its machine is not a removal", { uid: "u" }, undefined],
  ["a removal has a cause and no version", { uid: "u", cause: "it was deleted" }, { kind: "remove" }],
  ["an upgrade has a version and no task", { version: "1.34.1" }, { kind: "upgrade", version: "1.34.1" }],
  [
    "a task with no version is not a removal",
    { task: "renew", cause: "due" },
    { kind: "task", task: "renew", version: "" },
  ],
  [
    "a task of a later release counts as maintenance",
    { task: "polish", version: "1.34.1" },
    { kind: "task", task: "maintain", version: "1.34.1" },
  ],
];

for (const [name, stored, purpose] of CASES) {
  test(name, () => assert.deepEqual(purposeOf(Claim.fromPartial(stored)), purpose));
}

test("a new claim is read back with the purpose that it was made for", () => {
  for (const purpose of CASES.flatMap(([, , each]) => each ?? [])) {
    const bytes = Claim.encode(newClaim("u", purpose, "a cause", new Date(0))).finish();
    assert.deepEqual(purposeOf(Claim.decode(bytes)), purpose);
  }
});
