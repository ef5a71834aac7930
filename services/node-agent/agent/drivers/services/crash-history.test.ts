import assert from "node:assert/strict";
import { test } from "node:test";
import { CrashHistory } from "./crash-history.js";

const lastRun = (startedAt, lasted) => ({ startedAtMs: startedAt * 1000, lastedMs: lasted * 1000 });
const up = (startedAt, lasted, restarts = 0) => ({
  run: { id: "", pid: 1 },
  lastRun: lastRun(startedAt, lasted),
  restarts,
});
const crashed = (startedAt, lasted) => ({ failure: "exit status 1", lastRun: lastRun(startedAt, lasted) });
const ended = (startedAt, lasted) => ({ isIdle: true, lastRun: lastRun(startedAt, lasted) });

const cases = [
  ["one crash is waited out", [up(1, 900), crashed(1, 901), up(903, 0), up(903, 10)], "ok wait wait ok"],
  ["a crash that is seen twice counts once", [crashed(1, 1), crashed(1, 1), up(5, 0, 1)], "wait wait wait"],
  [
    "a second crash is a failure",
    [crashed(1, 1), up(3, 0), crashed(3, 1), up(5, 9), up(5, 10)],
    "wait wait fail fail ok",
  ],
  ["restarts between two observations count", [up(1, 0), up(3, 0, 1), up(5, 0, 2)], "ok wait fail"],
  [
    "a slow loop has to outlast its period",
    [crashed(1, 20), crashed(22, 20), up(43, 19), up(43, 40)],
    "wait fail fail ok",
  ],
  ["a stop by hand is not a crash", [up(1, 1), ended(1, 2), up(4, 0)], "ok ok ok"],
  ["ending with 0 again and again is a failure", [up(1, 0), ended(1, 1), up(3, 0), ended(3, 1)], "ok ok ok fail"],
  ["a worker that ends every hour is in order", [up(1, 9), up(3601, 0, 1), up(7201, 0, 2)], "ok ok ok"],
  ["restarts by hand are not crashes", [up(1, 0), up(2, 0), up(3, 0)], "ok ok ok"],
];

function labelOf(verdict) {
  if (verdict === undefined) return "ok";
  return verdict.waiting ? "wait" : "fail";
}

for (const [name, statuses, want] of cases) {
  test(name, () => {
    const history = new CrashHistory();
    const verdicts = statuses.map((status) => history.record(new Map([["app", status]])).get("app"));
    assert.equal(verdicts.map(labelOf).join(" "), want);
  });
}
