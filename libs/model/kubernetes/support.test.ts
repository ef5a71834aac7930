import assert from "node:assert/strict";
import { test } from "node:test";
import { containerdVersionIn, upgradeObstacles, whyCannotRun, whyUnsupported } from "./support.js";

// The facts about 1.35 and later are from the sources of Kubernetes and containerd. None of those kubelets is run here.
// Each row has the versions of Kubernetes, cgroups and containerd, what prevents a start, and what prevents an upgrade.
const cases = [
  ["Debian 12 on cgroup v1 runs 1.34", "1.34.3", 1, "1.6.20", undefined, []],
  ["1.35 refuses cgroup v1", "1.35.0", 1, "2.1.5", "cgroup", ["cgroup"]],
  ["Debian 12's containerd starts 1.35, but is not moved to it", "1.35.0", 2, "1.6.20", undefined, ["containerd"]],
  ["Debian 13's containerd is moved to 1.35", "1.35.0", 2, "1.7.24", undefined, []],
  ["1.36 wants containerd 2.2", "1.36.1", 2, "2.1.9", undefined, ["containerd"]],
  ["versions are compared as numbers", "1.36.1", 2, "2.10.0", undefined, []],
  ["an upgrade names both faults at once", "1.36.1", 1, "1.7.24", "cgroup", ["cgroup", "containerd"]],
  ["1.38 does not start on containerd 1", "1.38.0", 2, "1.7.28", "containerd", ["containerd"]],
  ["containerd 1.5 is too old for any supported minor", "1.30.0", 2, "1.5.9", "containerd", ["containerd"]],
  ["unknown versions are no obstacle", "1.37.0", 0, "", undefined, []],
];

for (const [name, version, cgroupVersion, containerdVersion, toRun, toUpgrade] of cases) {
  test(name, () => {
    const platform = { cgroupVersion, containerdVersion };
    assert.equal(whyCannotRun(version, platform)?.part, toRun);
    assert.deepEqual(
      upgradeObstacles(version, platform).map(({ part }) => part),
      toUpgrade,
    );
  });
}

test("a minor that is too old and one that is too new have different remedies", () => {
  assert.deepEqual(
    ["1.29.9", "1.30.0", "1.37.2", "1.38.0-rc.1", "2.0.0"].map((version) => whyUnsupported(version)?.remedy),
    ["move to a supported minor", undefined, undefined, "upgrade oakum first", "upgrade oakum first"],
  );
});

test("containerd's version is read from the names that kubelets give", () => {
  const names = ["containerd://1.6.20~ds1", "containerd://v2.1.9-k3s1", "cri-o://1.33.0", ""];
  assert.deepEqual(names.map(containerdVersionIn), ["1.6.20", "2.1.9", "", ""]);
});
