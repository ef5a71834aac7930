// oakum tries to clean up after a deleted Provider for one minute, and this test waits that minute out.
import assert from "node:assert/strict";
import { test } from "node:test";
import { status } from "@grpc/grpc-js";
import { eventually } from "../support/eventually.js";
import { fakeCloud } from "../support/fake-cloud.js";
import { documents, resource } from "../support/manifests.js";
import { Oakum, readyOf } from "../support/oakum.js";

test("a deleted Provider that fails every call is removed after several attempts, and so are its deleted volumes", async (t) => {
  const oakum = await new Oakum().up();
  const cloud = await fakeCloud();
  t.after(() => oakum.server.stop().then(() => cloud.stop()));

  const provider = (more) =>
    resource("Provider", "cloud", { type: "external", external: { address: cloud.address, plaintext: true }, ...more });
  const machine = resource("Machine", "db", { provider: "cloud", volumes: { data: { size: "1GiB" } } });
  await oakum.applyManifest(documents(provider(), machine));
  await eventually(async () => assert.ok((await oakum.get("machine", "db")).status.instanceId));
  await oakum.ok(["machine", "remove", "db", "--yes", "--wait"]);

  cloud.before = () => Promise.reject({ code: status.PERMISSION_DENIED, details: "the credential is revoked" });
  await oakum.applyManifest(provider({ retryRounds: 3 }));
  await eventually(async () => assert.equal(readyOf(await oakum.get("provider", "cloud")).reason, "Unavailable"));

  const [volume] = await oakum.names("volumes");
  await oakum.ok(["delete", "volume", volume, "--yes"]);
  cloud.calls.length = 0;
  await oakum.ok(["delete", "provider", "cloud", "--yes", "--wait", "--timeout", "3m"]);
  assert.ok(cloud.calls.filter(({ name }) => name === "listInstances").length >= 3);
  assert.match(await oakum.stdout(["events", "provider", "cloud"]), /ResourcesLeft.*credential is revoked/);
  await eventually(async () => assert.deepEqual(await oakum.names("volumes"), []));
});
