import assert from "node:assert/strict";
import { test } from "node:test";
import { Harvest } from "../../../libs/api/index.js";
import { kinds } from "../../../libs/api/kinds.js";
import { planHarvest } from "./plan-harvest.js";

const NOW_MS = 100_000;
const NEVER = Number.POSITIVE_INFINITY;

/** Plans for one instance, which by default has been unknown for exactly its grace period of 60 s. */
function plan({ harvest = Harvest.ALL, status = {}, machineUid = "u", hasMachine = false, unknownForMs = 60_000 }) {
  const provider = kinds.provider.complete({ spec: { harvest, harvestAfter: { seconds: 60 } }, status });
  const since = new Map(unknownForMs > 0 ? [[machineUid, NOW_MS - unknownForMs]] : []);
  const { unknown, toDestroy, nextInMs } = planHarvest(
    provider,
    [{ id: "i", machineUid }],
    () => hasMachine,
    since,
    NOW_MS,
  );
  return { isUnknown: unknown.length > 0, isDestroyed: toDestroy.length > 0, nextInMs };
}

const known = { isUnknown: false, isDestroyed: false, nextInMs: NEVER };
const reported = { ...known, isUnknown: true };
const cases = [
  ["destroys an instance once its grace period is over", {}, { ...reported, isDestroyed: true }],
  ["starts the grace period of a new one", { unknownForMs: 0 }, { ...reported, nextInMs: 60_000 }],
  ["waits for the rest of the grace period", { unknownForMs: 59_000 }, { ...reported, nextInMs: 1_000 }],
  ["only reports it by default", { harvest: Harvest.UNSPECIFIED }, reported],
  ["only reports one that a restore has spared", { status: { sparedInstances: ["u"] } }, reported],
  ["only reports one that names no machine", { machineUid: "" }, reported],
  ["leaves a machine's instance alone", { hasMachine: true }, known],
  ["leaves a kept instance alone", { status: { keptInstances: [{ machineUid: "u" }] } }, known],
];
for (const [name, given, expected] of cases) test(name, () => assert.deepEqual(plan(given), expected));
