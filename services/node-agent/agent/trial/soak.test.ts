import assert from "node:assert/strict";
import { test } from "node:test";
import { Soak } from "./soak.js";

const TIMES = { minReadyMs: 3_000, startupTimeoutMs: 4_000 };

/**
 * Each character is one second's check. A letter is the run of a service that is up, and a dash means that it is down.
 */
function verdictAfter(checks) {
  const soak = new Soak();
  for (const [second, run] of [...checks].entries()) {
    const state = run === "-" ? { failure: "down" } : { run };
    const { kind } = soak.judge([{ id: "s", area: "service", target: "s", ...state }], TIMES, second * 1_000);
    if (kind !== "waiting") return `${kind} at ${second}`;
  }
  return "waiting";
}

const cases = [
  ["passes once it has been up for minReady", "aaaa", "passed at 3"],
  ["may be slow to start", "---aaaa", "passed at 6"],
  ["fails if it does not come up in time", "-----", "failed at 4"],
  ["starts its time anew after one crash", "aaabbbb", "passed at 6"],
  ["fails in a crash loop although every check finds it up", "aabbccdd", "failed at 6"],
  ["fails if it keeps going down", "a-b-c-", "failed at 5"],
];
for (const [name, checks, want] of cases) test(`a service ${name}`, () => assert.equal(verdictAfter(checks), want));
