// Deadlines for giving up on a provider must not run while the provisioner is down.
import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { kinds } from "../../libs/api/kinds.js";
import { Store } from "../../libs/store/store.js";
import { eventually } from "../support/eventually.js";
import { fakeCloud } from "../support/fake-cloud.js";
import { documents, resource } from "../support/manifests.js";
import { ThreeServices } from "../support/three-services.js";

const HOUR_MS = 3_600_000;
const oakum = new ThreeServices();
let cloud;
let store;
before(async () => {
  cloud = await fakeCloud();
  await oakum.start();
  store = await Store.open(oakum.postgres.database);
});
after(async () => {
  await store?.close();
  await oakum.stop();
  cloud.stop();
});

const provider = (name) =>
  resource("Provider", name, { type: "external", external: { address: cloud.address, plaintext: true } });

/** Makes it look as if the deletion had been asked for an hour ago. */
async function backdate(kind, name, edit = () => {}) {
  const stored = await store.get(kind, "default", name);
  stored.metadata.deletingSince = new Date(Date.now() - HOUR_MS);
  edit(stored);
  await store.commit({ writes: [{ op: "update", kind, resource: stored }] });
}

async function assertRemovedWithoutLeftovers(kind, name) {
  await eventually(async () => assert.equal(await store.get(kind, "default", name), undefined));
  assert.doesNotMatch(await oakum.stdout(["events", kind.name, name]), /may be left/);
}

test("a Provider that was deleted while the provisioner was down still has its network removed", async () => {
  await oakum.apply(
    documents(provider("cloud"), resource("Subnet", "lan", { cidr: "10.9.0.0/24", provider: "cloud" })),
  );
  await eventually(() => assert.equal(cloud.resources.length, 1));
  await oakum.servers.provisioner.stop();
  await oakum.ok(["delete", "subnet", "lan", "--yes"]);
  await oakum.ok(["delete", "provider", "cloud", "--yes"]);
  await backdate(kinds.provider, "cloud");
  await oakum.serve("provisioner");
  await assertRemovedWithoutLeftovers(kinds.provider, "cloud");
  assert.deepEqual(cloud.resources, []);
});

test("a forced removal whose time ran out while the provisioner was down still destroys the instance", async () => {
  await oakum.apply(documents(provider("other"), resource("Machine", "web", { provider: "other" })));
  await eventually(async () => assert.ok((await store.get(kinds.machine, "default", "web")).status.instanceId));
  await oakum.servers.provisioner.stop();
  await oakum.ok(["delete", "machine", "web", "--yes"]);
  await backdate(kinds.machine, "web", ({ status }) => {
    status.removal = { keepInstance: false, marked: false, forceAt: new Date(Date.now() - HOUR_MS + 60_000) };
  });
  await oakum.serve("provisioner");
  await assertRemovedWithoutLeftovers(kinds.machine, "web");
  assert.deepEqual(cloud.instances, []);
});
