import assert from "node:assert/strict";
import { test } from "node:test";
import { readManifest } from "../../../libs/model/admission/read-manifest.js";
import { kubernetesManifest } from "./kubernetes-manifest.js";

for (const acceleration of [true, false]) {
  test(`the manifest for virtual machines is valid ${acceleration ? "with" : "without"} acceleration`, async () => {
    const guests = { acceleration, image: "/image.qcow2", apiAddress: "192.168.122.254" };
    const text = kubernetesManifest({ version: "1.34.3", guests }, []);

    const { entries } = await readManifest([{ file: "demo", bytes: Buffer.from(text) }], { partial: false });
    assert.equal(entries.length, 3);
    assert.equal(entries[0].resource.spec.libvirt.acceleration, acceleration);
  });
}
