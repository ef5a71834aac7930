import assert from "node:assert/strict";
import { test } from "node:test";
import { brokenPromises } from "./history.js";

const names = ["a", "b"];
const both = (generation, mark) => names.map((name) => ({ name, generation, mark }));

function validHistory() {
  const watch = () => [
    { revision: 3, changes: both(1, "one") },
    { revision: 4, changes: [{ name: "a", generation: 1, mark: "one" }] },
    { revision: 7, changes: both(2, "unanswered") },
    { revision: 9, changes: both(3, "two") },
  ];
  return {
    writes: [
      { names, mark: "one", generation: 1 },
      { names, mark: "unanswered" },
      { names, mark: "never stored" },
      { names, mark: "two", generation: 3 },
    ],
    watches: { first: watch(), second: watch() },
    stored: both(3, "two"),
  };
}

test("a write with no answer may be stored or not", () => {
  assert.deepEqual(brokenPromises(validHistory()), []);
});

/** For each promise, an edit of a valid history that breaks it. */
const DAMAGE = {
  ordered: ({ watches }) => watches.second.push(watches.second.at(-1)),
  "without holes": ({ watches }) => watches.second.splice(2, 1),
  whole: ({ watches }) => watches.second.splice(2, 0, { revision: 6, changes: [watches.second[2].changes.pop()] }),
  "nothing invented": ({ writes }) => writes.splice(1, 1),
  "acknowledged writes stay": ({ writes }) => Object.assign(writes[2], { generation: 3 }),
  "ends at what is stored": ({ stored }) => stored.pop(),
  "the same for all": ({ watches }) => watches.second.splice(1, 1),
};

for (const [promise, damage] of Object.entries(DAMAGE)) {
  test(`the checker sees a history that breaks "${promise}"`, () => {
    const history = validHistory();
    damage(history);
    assert.match(brokenPromises(history).join("\n"), new RegExp(`^second: ${promise}: `, "m"));
  });
}
