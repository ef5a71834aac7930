import assert from "node:assert/strict";
import { test } from "node:test";
import { chooseVersion } from "./kubernetes-version.js";

test("takes the preferred version if the machine can run it", () => {
  assert.deepEqual(chooseVersion({ cgroupVersion: 2, containerdVersion: "1.7.24" }), { version: "1.35.5" });
});

test("falls back on cgroup v1, and says why", () => {
  assert.deepEqual(chooseVersion({ cgroupVersion: 1, containerdVersion: "1.7.24" }), {
    version: "1.34.3",
    note: "Kubernetes 1.35.5 needs cgroup v2, not v1, so the demo uses 1.34.3.",
  });
});

test("falls back on an old containerd, and says why", () => {
  assert.match(chooseVersion({ cgroupVersion: 2, containerdVersion: "1.6.20" }).note, /needs containerd 1.7/);
});
