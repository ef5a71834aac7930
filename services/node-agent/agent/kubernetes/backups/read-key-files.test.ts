import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { scratch } from "../../../../../test/support/scratch.js";
import { readKeyFiles } from "./read-key-files.js";

test("the shared keys and the encryption settings are read, and no key of the host's own", async () => {
  const folder = scratch();
  const apiServer = {
    spec: {
      containers: [
        {
          command: ["kube-apiserver", "--encryption-provider-config=/etc/keys/at-rest/settings.yaml"],
          volumeMounts: [
            { name: "outer", mountPath: "/etc/keys" },
            { name: "inner", mountPath: "/etc/keys/at-rest" },
          ],
        },
      ],
      volumes: ["outer", "inner"].map((name) => ({ name, hostPath: { path: join(folder, name) } })),
    },
  };
  const files = {
    "manifests/kube-apiserver.yaml": JSON.stringify(apiServer),
    "inner/settings.yaml": "settings",
    "pki/ca.crt": "certificate",
    "pki/etcd/ca.key": "key",
    "pki/apiserver.key": "the host's own",
  };
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  assert.deepEqual(await readKeyFiles({ folder }), {
    "pki/ca.crt": Buffer.from("certificate"),
    "pki/etcd/ca.key": Buffer.from("key"),
    "encryption-config.yaml": Buffer.from("settings"),
  });
});
