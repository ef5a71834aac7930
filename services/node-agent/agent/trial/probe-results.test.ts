import assert from "node:assert/strict";
import { test } from "node:test";
import { ProbeResults } from "./probe-results.js";

const STARTUP_TIMEOUT_MS = 3_000;

/** Each character is one second's result: `+` passes and `-` fails. */
function statusAfter(rounds) {
  const results = new ProbeResults();
  for (const [second, round] of [...rounds].entries()) {
    results.record([{ id: "p", failure: round === "-" ? "down" : undefined }], second * 1_000);
  }
  const [failing] = results.failing(STARTUP_TIMEOUT_MS, (rounds.length - 1) * 1_000);
  if (failing === undefined) return "ok";
  return failing.isStarting ? "starting" : "failing";
}

const cases = [
  ["a new probe gets time to start", "--", "starting"],
  ["a probe that never passes fails after the startup timeout", "----", "failing"],
  ["two failures after a pass are a hiccup", "+--", "ok"],
  ["three failures in a row are reported", "+---", "failing"],
  ["a pass resets the count", "+--+--", "ok"],
];
for (const [name, rounds, want] of cases) test(name, () => assert.equal(statusAfter(rounds), want));
