import assert from "node:assert/strict";
import { test } from "node:test";
import { ProviderSpec, StartAttempts } from "../../../libs/api/index.js";
import { planRetry } from "./plan-retry.js";

/** Plans at time 0 after a failure in zone a, of the zones a and b, that another zone might not have. */
function plan({ failure = {}, attempts = {}, provider = {}, zonal = true }) {
  const facts = {
    failure: { reason: "CreateError", terminal: false, message: "", ...failure },
    zonal,
    zone: "a",
    eligibleZones: ["a", "b"],
    attempts: StartAttempts.fromPartial(attempts),
  };
  const next = planRetry(facts, ProviderSpec.fromPartial(provider), 0);
  const { rounds, failedZones, nextAt } = next.attempts;
  return { zone: next.zone, rounds, failedZones, atMs: nextAt?.getTime() };
}

const cases = [
  ["moves on to an untried zone in the same round", {}, { zone: "", rounds: 0, failedZones: ["a"], atMs: 10_000 }],
  [
    "begins a new round once every zone has failed",
    { attempts: { failedZones: ["b"] } },
    { zone: "", rounds: 1, failedZones: [], atMs: 10_000 },
  ],
  [
    "keeps the zone if it was not at fault, and waits for the provider's own delay",
    { zonal: false, provider: { retryDelay: { seconds: 2 } } },
    { zone: "a", rounds: 1, failedZones: [], atMs: 2_000 },
  ],
  [
    "gives up at once on a terminal failure",
    { failure: { terminal: true } },
    { zone: "", rounds: 0, failedZones: [], atMs: undefined },
  ],
  [
    "gives up after the last round, though a zone is untried",
    { attempts: { rounds: 3 }, provider: { retryRounds: 3 } },
    { zone: "", rounds: 3, failedZones: [], atMs: undefined },
  ],
  [
    "never gives up on a host that does not answer",
    { failure: { reason: "Unreachable" }, attempts: { rounds: 10 } },
    { zone: "a", rounds: 10, failedZones: [], atMs: 10_000 },
  ],
];
for (const [name, given, expected] of cases) test(name, () => assert.deepEqual(plan(given), expected));
