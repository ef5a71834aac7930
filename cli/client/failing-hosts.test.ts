import assert from "node:assert/strict";
import { test } from "node:test";
import { HostFailureMonitor } from "./failing-hosts.js";

const final = { key: "a", isFinal: true, blocksWait: true, message: "a has failed" };
const retried = { ...final, isFinal: false };

const cases = [
  { name: "a new final failure ends the wait at once", updates: [[], [final]], afterMs: 1, endsWait: true },
  {
    name: "a final failure from before the wait gets time to be corrected",
    updates: [[final]],
    afterMs: 14_000,
    endsWait: false,
  },
  {
    name: "a final failure from before the wait ends it eventually",
    updates: [[final]],
    afterMs: 15_000,
    endsWait: true,
  },
  { name: "a failure that is being retried gets longer", updates: [[], [retried]], afterMs: 89_000, endsWait: false },
  {
    name: "a failure that is being retried ends the wait eventually",
    updates: [[], [retried]],
    afterMs: 90_000,
    endsWait: true,
  },
  { name: "a failure that has passed is forgotten", updates: [[retried], []], afterMs: 90_000, endsWait: false },
  {
    name: "a failure that blocks nothing is ignored",
    updates: [[], [{ ...final, blocksWait: false }]],
    afterMs: 90_000,
    endsWait: false,
  },
];
for (const { name, updates, afterMs, endsWait } of cases) {
  test(name, (t) => {
    t.mock.timers.enable({ apis: ["setTimeout"] });
    const monitor = new HostFailureMonitor(new AbortController().signal);
    for (const failingHosts of updates) monitor.update(failingHosts);
    t.mock.timers.tick(afterMs);

    assert.equal(monitor.signal.aborted, endsWait);
    assert.equal(monitor.failure, endsWait ? "a has failed" : undefined);
  });
}
