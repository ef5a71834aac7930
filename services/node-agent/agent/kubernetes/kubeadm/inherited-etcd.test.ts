import assert from "node:assert/strict";
import { mkdir, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { NodeOperation } from "../../../../../libs/api/index.js";
import { withScratch } from "../../../../../libs/base/files.js";
import { KUBEADM_PLACES } from "../clients/places.js";
import { removeInheritedEtcd } from "./inherited-etcd.js";

const cases: [name: string, force: boolean, hasManifest: boolean, left: string[]][] = [
  ["a machine with volumes joins without its predecessor's member", true, false, ["other"]],
  ["a retry keeps the data that the first attempt wrote", true, true, ["member", "other"]],
  ["any other host keeps its etcd data", false, false, ["member", "other"]],
];

for (const [name, force, hasManifest, left] of cases) {
  test(name, () =>
    withScratch(async (folder) => {
      const dataDir = join(folder, "etcd");
      for (const path of ["etcd/member/wal", "etcd/other", "manifests"]) {
        await mkdir(join(folder, path), { recursive: true });
      }
      if (hasManifest) await writeFile(join(folder, "manifests/etcd.yaml"), "");
      const operation = NodeOperation.fromPartial({
        force,
        bootstrap: { etcd: { extraArgs: { "data-dir": dataDir } } },
      });
      await removeInheritedEtcd({ places: { ...KUBEADM_PLACES, folder }, operation });
      assert.deepEqual((await readdir(dataDir)).sort(), left);
    }),
  );
}
