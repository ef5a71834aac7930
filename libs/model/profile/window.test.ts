import assert from "node:assert/strict";
import { test } from "node:test";
import { Weekday } from "../../api/index.js";
import { openingOf } from "./window.js";

const windows = [
  ["before it opens", "02:00", [], "2026-01-05T00:59Z", "2026-01-05T01:00"],
  ["at its last moment", "02:00", [], "2026-01-05T02:59:59Z", "2026-01-05T01:00"],
  ["as it closes", "02:00", [], "2026-01-05T03:00Z", "2026-01-06T01:00"],
  ["in summer", "02:00", [], "2026-07-05T00:30Z", "2026-07-05T00:00"],
  ["past midnight, by the day on which it opened", "23:30", [Weekday.SUNDAY], "2026-01-05T00:00Z", "2026-01-04T22:30"],
  ["a week ahead", "02:00", [Weekday.MONDAY], "2026-01-05T03:00Z", "2026-01-12T01:00"],
  ["at a time that the clocks skip", "02:30", [], "2026-03-29T00:00Z", "2026-03-29T01:30"],
  ["at a time that the clocks repeat", "02:30", [], "2026-10-25T00:00Z", "2026-10-25T00:30"],
];
for (const [name, start, days, now, opens] of windows) {
  test(`a window in Zurich, ${name}`, () => {
    const { fromMs } = openingOf(
      { start, days, duration: { seconds: 7_200 }, timeZone: "Europe/Zurich" },
      Date.parse(now),
    );
    assert.equal(new Date(fromMs).toISOString().slice(0, 16), opens);
  });
}
