import assert from "node:assert/strict";
import { test } from "node:test";
import { Assignment } from "../../../../libs/api/index.js";
import { simulatedSystem } from "../system/simulated-system.js";
import { ApiBalancer } from "./api-balancer.js";

const A = "192.0.2.1";
const B = "192.0.2.2";

async function node() {
  const state = { ready: [A, B], isHeld: false, loaded: undefined, closings: 0 };
  const apiProxy = {
    probe: async (member) => state.ready.includes(member),
    async load({ preferred }, closeOlder) {
      state.loaded = preferred;
      if (closeOlder) state.closings++;
    },
    async remove() {
      state.loaded = undefined;
    },
  };
  const system = { ...(await simulatedSystem("host")), apiProxy };
  const balancer = new ApiBalancer(system, undefined, { isReadOnly: () => state.isHeld });
  const pass = (change = {}) =>
    balancer.pass(Assignment.fromPartial({ nodeNetwork: { apiBalancer: { members: [A, B], ...change } } }));
  async function passes(count) {
    for (let done = 0; done < count; done++) await pass();
  }
  await pass();
  return { state, system, balancer, pass, passes };
}

test("a member is dropped at its third failed check, and the connections are closed once", async () => {
  const { state, passes } = await node();
  state.ready = [B];
  await passes(2);
  assert.deepEqual([state.loaded, state.closings], [[A, B], 0]);
  await passes(2);
  assert.deepEqual([state.loaded, state.closings], [[B], 1]);
  state.ready = [A, B];
  await passes(1);
  assert.deepEqual([state.loaded, state.closings], [[A, B], 1]);
});

test("if no member passes, all are tried and no connection is closed", async () => {
  const { state, balancer, passes } = await node();
  state.ready = [];
  await passes(4);
  assert.deepEqual([state.loaded, state.closings, balancer.report.healthy], [[A, B], 0, []]);
});

test("a member that is taken out of service is used only if no other is ready", async () => {
  const { state, pass } = await node();
  await pass({ yielding: [A] });
  assert.deepEqual(state.loaded, [B]);
  await pass({ members: [A], yielding: [A] });
  assert.deepEqual(state.loaded, [A]);
});

test("a held node reports the members that it has loaded, and not those that it is sent", async () => {
  const { state, balancer, pass } = await node();
  state.isHeld = true;
  await pass({ members: [A] });
  assert.deepEqual(
    [state.loaded, balancer.report.peers],
    [
      [A, B],
      [A, B],
    ],
  );
});

test("text that is no address does not reach nginx", async () => {
  const { state, balancer, pass } = await node();
  await pass({ members: ["192.0.2.1; }"] });
  assert.match(balancer.report.problem, /is not an IP address/);
  assert.deepEqual(state.loaded, [A, B]);
});

test("a node of no cluster keeps its balancer, and a host that is given back loses it", async () => {
  const { state, system, balancer } = await node();
  await system.files.write("/etc/kubernetes/kubelet.conf", { content: "", mode: 0o600, owner: "root", group: "root" });
  await balancer.pass(Assignment.create());
  assert.deepEqual(state.loaded, [A, B]);
  await balancer.pass(Assignment.fromPartial({ returning: true }));
  assert.deepEqual([state.loaded, balancer.report], [undefined, undefined]);
});
