import assert from "node:assert/strict";
import { test } from "node:test";
import { Soak } from "./soak.js";

const TIMES = { minReadyMs: 3_000, startupTimeoutMs: 4_000 };

/** One look a second. A letter is the run of a service that is up, and a dash is a look at which it is down. */
function verdictAfter(looks) {
  const soak = new Soak();
  const verdicts = [...looks].map((look, second) => {
    const state = look === "-" ? { failure: "down" } : { run: look };
    return soak.judge([{ id: "s", area: "service", target: "s", ...state }], TIMES, second * 1_000).kind;
  });
  const at = verdicts.findIndex((kind) => kind !== "waiting");
  return at < 0 ? "waiting" : `${verdicts[at]} at ${at}`;
}

const cases = [
  ["passes once it has been up for minReady", "aaaa", "passed at 3"],
  ["may be slow to start", "---aaaa", "passed at 6"],
  ["fails if it does not come up in time", "-----", "failed at 4"],
  ["starts its time anew after one crash", "aaabbbb", "passed at 6"],
  ["fails in a crash loop that no look catches it down in", "aabbccdd", "failed at 6"],
  ["fails if it keeps going down", "a-b-c-", "failed at 5"],
];
for (const [name, looks, want] of cases) test(`a service ${name}`, () => assert.equal(verdictAfter(looks), want));
