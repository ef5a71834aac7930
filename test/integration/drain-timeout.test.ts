// A drain that runs out of time, through the real services and agents, on simulated hosts.
import assert from "node:assert/strict";
import { test } from "node:test";
import { documents, resource } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";

function manifest() {
  const machine = { provider: "lab" };
  const drainRules = [{ namespaces: ["web"], order: -1 }];
  return documents(
    resource("Provider", "lab", { type: "simulated" }),
    resource("ClusterClass", "k", {
      provisioner: "kubeadm",
      controlPlane: { machine },
      workers: { deployments: [{ name: "d", machine, drainTimeout: "1s", drainRules }] },
    }),
    resource("Cluster", "c", {
      class: "k",
      version: "1.34.3",
      workers: { deployments: [{ name: "web", class: "d" }] },
    }),
  );
}

test("after drainTimeout a machine is removed although a pod cannot be evicted, and an event names the pod", async (t) => {
  const oakum = new Oakum();
  await oakum.up([], { OAKUM_LOG_LEVEL: "warn" });
  t.after(() => oakum.server.stop());
  await oakum.converge(manifest(), "3m");

  const [worker] = await oakum.names("machines", "-l", "oakum/group=web");
  const provider = resource("Provider", "lab", { type: "simulated", simulated: { undrainableMachines: [worker] } });
  await oakum.applyManifest(provider);

  await oakum.ok(["scale", "c", "web", "0"]);
  await oakum.ok(["resume", "c", "--wait", "--timeout", "3m"]);
  assert.deepEqual(await oakum.names("machines", "-l", "oakum/group=web"), []);
  const events = await oakum.events();
  const messages = events.filter(({ reason }) => reason === "DrainTimedOut").map(({ message }) => message);
  assert.deepEqual(messages, [
    `the drain of ${worker} ran out of time: the pod default/guarded cannot be evicted: the disruption budget guarded allows none`,
  ]);
});
