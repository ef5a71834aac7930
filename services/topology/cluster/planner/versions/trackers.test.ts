import assert from "node:assert/strict";
import { test } from "node:test";
import { DONE, PENDING } from "../steps/progress.js";
import { trackControlPlane, trackWorker } from "./trackers.js";

const OLD = "1.33.4";
const NEW = "1.34.1";
const currentVersions = (specVersion, statusVersion = specVersion, scaling = false) => ({
  current: { specVersion, statusVersion, scaling },
});

const FIRST_GATES = ["check", "BeforeClusterUpgrade", "BeforeControlPlaneUpgrade", "backup"];

// Each row has a change of the input, the gate that blocks, the version that follows, and the gates that are passed
// through.
const controlPlaneCases = [
  ["an upgrade starts after its checks, its hooks and a backup", {}, undefined, NEW, FIRST_GATES],
  ["a failed check calls no hook", {}, "check", OLD, ["check"]],
  ["a blocking hook takes no backup", {}, "BeforeControlPlaneUpgrade", OLD, FIRST_GATES.slice(0, 3)],
  ["an upgrade waits for its backup", {}, "backup", OLD, FIRST_GATES],
  [
    "a later version of the same upgrade does not call BeforeClusterUpgrade again",
    { pendingHooks: ["AfterClusterUpgrade"] },
    undefined,
    NEW,
    ["check", "BeforeControlPlaneUpgrade", "backup"],
  ],
  ["a control plane that is scaling does not start", currentVersions(OLD, OLD, true), undefined, OLD, []],
  ["a control plane waits for workers that must reach its version", { workerPaths: [[OLD, NEW]] }, undefined, OLD, []],
  ["a control plane waits for workers that are upgrading", { workersUpgrading: true }, undefined, OLD, []],
  [
    "hooks that follow an upgrade wait until the nodes have the version",
    { ...currentVersions(NEW, OLD), path: [], pendingHooks: ["AfterControlPlaneUpgrade"] },
    undefined,
    NEW,
    [],
  ],
];

for (const [name, change, blocking, wantVersion, wantGates] of controlPlaneCases) {
  test(name, () => {
    const passed = [];
    function gate(gateName) {
      passed.push(gateName);
      return gateName === blocking ? PENDING : DONE;
    }
    const input = {
      target: NEW,
      ...currentVersions(OLD),
      path: [NEW],
      workerPaths: [],
      workersUpgrading: false,
      pendingHooks: [],
      ...change,
    };
    const { version } = trackControlPlane(input, {
      check: () => gate("check"),
      askHook: gate,
      backUp: () => gate("backup"),
    });
    assert.equal(version, wantVersion);
    assert.deepEqual(passed, wantGates);
  });
}

const workerCases = [
  ["a group follows a stable control plane", {}, { version: NEW }],
  ["a deferred group stays", { deferred: true }, { version: OLD, heldBy: "deferral" }],
  [
    "a group waits for the control plane's hooks",
    { controlPlane: { hookHoldsWorkers: true } },
    { version: OLD, heldBy: "hook" },
  ],
  [
    "a group waits while the control plane upgrades",
    { controlPlane: { upgrading: true } },
    { version: OLD, heldBy: "control plane" },
  ],
  [
    "a group goes ahead of a control plane that has stopped for it",
    { controlPlane: { pendingUpgrade: true, waitingForWorkers: true } },
    { version: NEW },
  ],
  ["a group waits for its turn", { upgrading: 1 }, { version: OLD, heldBy: "concurrency" }],
  [
    "a new group is not made during the control plane's upgrade",
    { current: undefined, controlPlane: { upgrading: true } },
    { version: NEW, pendingCreate: true },
  ],
  [
    "the groups of a new cluster are made with its control plane",
    { current: undefined, isNewCluster: true, controlPlane: { provisioning: true } },
    { version: NEW },
  ],
];

for (const [name, change, want] of workerCases) {
  test(name, () => {
    const input = {
      current: OLD,
      target: NEW,
      path: [NEW],
      controlPlane: {},
      deferred: false,
      upgrading: 0,
      concurrency: 1,
      ...change,
    };
    assert.deepEqual(trackWorker(input), want);
  });
}
