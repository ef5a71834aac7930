import assert from "node:assert/strict";
import { test } from "node:test";
import { Assignment } from "../../../../../libs/api/index.js";
import { Pipeline } from "../../pipeline.js";
import { simulatedSystem } from "../../system/simulated-system.js";
import { goalOf } from "../driver.js";
import { CNI_PATH, PODS_TABLE, ROUTES_PATH } from "./configs.js";
import { podNetworkDriver } from "./pod-network.js";

const pods = {
  clusterNetworks: ["10.244.0.0/16"],
  ownNetworks: ["10.244.0.0/24"],
  ownAddress: "192.0.2.1",
  routes: { "10.244.1.0/24": "192.0.2.2" },
};

async function node() {
  const system = await simulatedSystem("host");
  const routes = new Map();
  const routing = {
    routes: async () => new Map(routes),
    setRoute: async (network, via) => routes.set(network, via),
    removeRoute: async (network) => routes.delete(network),
    mtuAt: async () => 1500,
    removeDevices: async () => {},
  };
  const pipeline = new Pipeline([podNetworkDriver({ ...system, routing })]);
  async function pass(assignment) {
    const done = [];
    const control = { allows: () => true, starting() {}, done: ({ target }) => done.push(target) };
    const { problems } = await pipeline.pass(goalOf(Assignment.fromPartial(assignment)), control);
    return [...done, ...problems.map(({ message }) => message)];
  }
  const has = async (path) => (await system.files.observe(path)).type === "file";
  return { system, routes, pass, has };
}

test("following the members makes no event, and repairing a route does", async () => {
  const { routes, pass } = await node();
  assert.deepEqual(await pass({ nodeNetwork: { pods } }), [CNI_PATH]);
  const moved = { nodeNetwork: { pods: { ...pods, routes: { "10.244.2.0/24": "192.0.2.3" } } } };
  assert.deepEqual([await pass(moved), [...routes.keys()]], [[], ["10.244.2.0/24"]]);
  routes.clear();
  assert.deepEqual([await pass(moved), await pass(moved)], [["10.244.2.0/24"], []]);
});

test("a released node keeps its pod network, also if it is adopted again, and a host that is given back loses it", async () => {
  const { system, routes, pass, has } = await node();
  await pass({ nodeNetwork: { pods } });
  await system.files.write("/etc/kubernetes/kubelet.conf", { content: "", mode: 0o600, owner: "root", group: "root" });
  assert.deepEqual(await pass({}), []);
  assert.deepEqual(await pass({ nodeNetwork: {} }), []);
  assert.deepEqual(await pass({ returning: true }), [CNI_PATH, "10.244.1.0/24", PODS_TABLE]);
  assert.deepEqual([routes.size, await has(CNI_PATH), await has(ROUTES_PATH)], [0, false, false]);
});

test("text that is no network reaches neither ip nor nft", async () => {
  const { routes, pass, has } = await node();
  const messages = await pass({
    nodeNetwork: { pods: { ...pods, routes: { "10.244.1.0/24\nroute flush all": "192.0.2.2" } } },
  });
  assert.match(messages.join(), /cannot be part of a pod network/);
  assert.deepEqual([routes.size, await has(ROUTES_PATH)], [0, false]);
});
