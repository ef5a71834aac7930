import assert from "node:assert/strict";
import { test } from "node:test";
import { conditionFalse } from "../../../libs/api/conditions.js";
import { ConditionStatus } from "../../../libs/api/index.js";
import { kinds } from "../../../libs/api/kinds.js";
import { planStart } from "./plan-start.js";

const NOW_MS = 60_000;
const READY = { type: "Ready", status: ConditionStatus.TRUE };

/** A pending machine in the one zone of a ready provider. Both are in their first generation. */
function factsWith({ machine = {}, provider = {}, ...rest }) {
  const metadata = { name: "lab", generation: 1 };
  return {
    machine: kinds.machine.complete({ metadata, status: { zone: "a", instance: { value: "pending" }, ...machine } }),
    provider: kinds.provider.complete({
      metadata,
      status: { conditions: [READY], observedGeneration: 1, zones: ["a"], ...provider },
    }),
    eligibleZones: ["a"],
    isStarting: false,
    ...rest,
  };
}

const provisioning = { instance: { value: "provisioning" } };
const failed = { instance: { value: "provisioning error" } };
const attemptsUntil = (timeMs, generations = 2) => ({ attempts: { generations, nextAt: new Date(timeMs) } });

const CASES = [
  ["a pending machine is marked before the provider is called", {}, { kind: "mark-provisioning" }],
  ["a marked machine is started", { machine: provisioning }, { kind: "call-provider" }],
  ["a machine that has failed is left alone", { machine: failed }, { kind: "leave-alone" }],
  [
    "a retry waits for its time",
    { machine: { ...provisioning, ...attemptsUntil(NOW_MS + 5_000) } },
    { kind: "retry-later", afterMs: 5_000 },
  ],
  ["a retry starts at its time", { machine: { ...provisioning, ...attemptsUntil(NOW_MS) } }, { kind: "call-provider" }],
  [
    "an edit gives a failed machine a fresh start",
    { machine: { ...failed, ...attemptsUntil(0, 1) } },
    { kind: "forget-attempts" },
  ],
  [
    "an edit does not reset the attempts while a call is under way",
    { machine: { ...provisioning, ...attemptsUntil(0, 1) }, isStarting: true },
    { kind: "call-provider" },
  ],
  [
    "a provider that is not ready is waited for",
    { provider: { conditions: [] } },
    { kind: "wait", verdict: conditionFalse("ProviderNotReady", "Provider lab: not prepared yet") },
  ],
  ["a machine with no zone is left to placement", { machine: { zone: "" } }, { kind: "leave-alone" }],
  [
    "a machine that no zone suits is refused",
    { machine: { zone: "" }, eligibleZones: [] },
    { kind: "refuse", message: "Provider lab has none of its zones" },
  ],
  [
    "a provider with no zones needs no placement",
    { machine: { zone: "" }, provider: { zones: [] }, eligibleZones: [] },
    { kind: "mark-provisioning" },
  ],
];
for (const [name, given, step] of CASES) test(name, () => assert.deepEqual(planStart(factsWith(given), NOW_MS), step));
