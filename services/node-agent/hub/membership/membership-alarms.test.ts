import assert from "node:assert/strict";
import { test } from "node:test";
import { conditionFalse, conditionTrue } from "../../../../libs/api/conditions.js";
import { AddressAlarms } from "./membership-alarms.js";

const noHolder = conditionFalse("NoHolder", "");
const severalHolders = conditionFalse("SeveralHolders", "");
const held = conditionTrue("Held");

// Each row has the verdicts at 0, 10 and 20 seconds, and the time until the warning after the last of them.
const cases = [
  ["a problem that lasts is overdue", [noHolder, noHolder, noHolder], -5_000],
  ["a problem that has cleared needs no warning", [noHolder, noHolder, held], undefined],
  ["a problem that returns is timed from its return", [noHolder, held, noHolder], 15_000],
  ["another problem is timed from its own start", [noHolder, severalHolders, severalHolders], 5_000],
];
for (const [name, verdicts, want] of cases) {
  test(name, () => {
    const alarms = new AddressAlarms();
    const results = verdicts.map((verdict, index) => alarms.update("a", verdict, index * 10_000));
    assert.equal(results.at(-1), want);
  });
}

test("a problem is reported only once", () => {
  const alarms = new AddressAlarms();
  alarms.update("a", noHolder, 0);
  alarms.markReported("a");
  assert.equal(alarms.update("a", noHolder, 60_000), undefined);
});
