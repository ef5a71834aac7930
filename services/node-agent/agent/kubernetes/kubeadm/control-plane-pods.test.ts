import assert from "node:assert/strict";
import { test } from "node:test";
import { describeSurvivor } from "./control-plane-pods.js";

const cases = [
  ["a pod whose container got the signal was killed", { found: 2, signalled: 1 }, "it was killed"],
  ["a pod with no container was not killed", { found: 0, signalled: 0 }, "containerd lists no container for it"],
  [
    "a pod whose containers all refused the signal was not killed",
    { found: 2, signalled: 0 },
    "containerd could kill none of its containers",
  ],
];
for (const [name, kill, attempt] of cases) {
  test(name, () => {
    assert.equal(
      describeSurvivor("etcd", "--data-dir=/var/lib/etcd", kill),
      `etcd still runs, though its manifest is gone and ${attempt}; end the process with --data-dir=/var/lib/etcd`,
    );
  });
}
