// Oakum is killed in the middle of each call to a provider.
import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { status } from "@grpc/grpc-js";
import { eventually } from "../support/eventually.js";
import { fakeCloud } from "../support/fake-cloud.js";
import { documents, resource } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";

const oakum = new Oakum();
let cloud;
let provider;
before(async () => {
  cloud = await fakeCloud();
  // The provider never lists a new instance, so oakum cannot find a lost one that way.
  cloud.listLagMs = 3_600_000;
  await oakum.up();
  const external = { address: cloud.address, plaintext: true };
  provider = resource("Provider", "cloud", { type: "external", external, retryDelay: "100ms" });
});
after(async () => {
  await oakum.server?.stop();
  cloud.stop();
});

/** Calls `trigger`, and kills oakum in the next call of `method`. `moment` is "before" or "after" the call's effect. */
async function crashIn(moment, method, trigger) {
  const triggered = trigger();
  const killed = new Promise((resolve) => {
    cloud[moment] = async (called) => {
      if (called !== method) return;
      cloud[moment] = async () => {};
      // A restarted oakum can call before it has said that it is ready.
      await triggered;
      resolve(await oakum.server.stop("SIGKILL"));
      throw { code: status.UNAVAILABLE, details: "nobody hears this" };
    };
  });
  await Promise.all([killed, triggered]);
}

/** Crashes before and after each of the methods in turn. `start` sets the work off, and each restart continues it. */
async function crashAroundEach(methods, start) {
  let trigger = start;
  for (const method of methods) {
    for (const moment of ["before", "after"]) {
      await crashIn(moment, method, trigger);
      trigger = () => oakum.up();
    }
  }
  await oakum.up();
}

test("killing oakum before and after each provider call leaks and doubles nothing", async () => {
  const machine = resource("Machine", "x", { provider: "cloud", volumes: { data: { size: "1GiB" } } });
  await crashAroundEach(["describe", "ensureResource", "startInstance", "startInstance"], () =>
    oakum.applyManifest(documents(provider, machine)),
  );
  await eventually(async () => assert.equal((await oakum.get("machine", "x")).status.instanceId, "i-1"));
  assert.equal(cloud.made, 1);
  assert.equal(cloud.resources.length, 1);

  await crashAroundEach(["stopInstance", "deleteResource"], () =>
    oakum.ok(["machine", "remove", "x", "--yes", "--delete-volumes"]),
  );
  await eventually(async () =>
    assert.deepEqual([await oakum.list("machines"), cloud.instances, cloud.resources], [[], [], []]),
  );
});

test("removing a machine stops an instance that was never recorded or listed", async () => {
  const machine = resource("Machine", "y", { provider: "cloud" });
  await crashIn("after", "startInstance", () => oakum.applyManifest(documents(provider, machine)));
  cloud.before = async (method) => {
    if (method === "startInstance") throw { code: status.UNAVAILABLE, details: "try later" };
  };
  await oakum.up();
  assert.equal(cloud.instances.length, 1);

  await oakum.ok(["machine", "remove", "y", "--yes", "--wait", "--timeout", "30s"]);
  assert.deepEqual(cloud.instances, []);
});
