import assert from "node:assert/strict";
import { test } from "node:test";
import { ConditionStatus } from "../../../libs/api/index.js";
import { kinds } from "../../../libs/api/kinds.js";
import { GROUP_LABEL } from "../../../libs/api/labels.js";
import { planApiBalancer } from "./plan-api-balancer.js";

const ADDRESSES = { a: "10.0.0.1", b: "10.0.0.2" };

/** `state` is the reason of the machine's Member condition. */
function machineIn(name, state, group = "control-plane") {
  const status = state === "Joined" ? ConditionStatus.TRUE : ConditionStatus.FALSE;
  return kinds.machine.complete({
    metadata: { name, labels: { [GROUP_LABEL]: group } },
    status: {
      addresses: [ADDRESSES[name]],
      version: state === "Joining" ? "" : "1.33.4",
      conditions: [{ type: "Member", status, reason: state }],
    },
  });
}

/** `loaded` names the machines that the provider's load balancer has, and `known` is the address that is stored. */
function plan({ machines = [], loaded = [], result = "lb.example", known = "", via = "", type = "external" }) {
  const infrastructure = kinds.clusterInfrastructure.complete({
    metadata: { name: "prod" },
    spec: { provider: "cloud", endpoint: { via } },
    status: { endpoint: { address: known, via: known && "provider" } },
  });
  const members = loaded.map((name) => ADDRESSES[name]);
  const resources = [{ kind: "balancer", name: "prod/kubernetes.api", result, members }];
  const provider = kinds.provider.complete({ spec: { type }, status: { resourceKinds: ["balancer"], resources } });
  return planApiBalancer(infrastructure, { machines, provider, hostOf: () => undefined, now: new Date(0) });
}

const memberCases = [
  ["a machine is a member before it joins", { a: "Joining" }, "", { members: "a", serving: "", withdrawn: "" }],
  ["it serves once the provider has it", { a: "Joining" }, "a", { members: "a", serving: "a", withdrawn: "" }],
  ["one that leaves waits", { a: "Leaving", b: "Joined" }, "ab", { members: "b", serving: "b", withdrawn: "" }],
  ["and goes once it is out", { a: "Leaving", b: "Joined" }, "b", { members: "b", serving: "b", withdrawn: "a" }],
  [
    "so does one in maintenance",
    { a: "Maintenance", b: "Joined" },
    "b",
    { members: "b", serving: "b", withdrawn: "a" },
  ],
  ["the only one stays in for its upgrade", { a: "Upgrading" }, "a", { members: "a", serving: "a", withdrawn: "a" }],
  [
    "the last one stays in while its successor joins",
    { a: "Leaving", b: "Joining" },
    "ab",
    { members: "ab", serving: "ab", withdrawn: "a" },
  ],
];
for (const [name, states, loaded, want] of memberCases) {
  test(name, () => {
    const machines = Object.entries(states).map(([name, state]) => machineIn(name, state));
    const { members, serving, withdrawn } = plan({ machines, loaded: [...loaded] }).status;
    const names = members.map((member) => member.name);
    assert.deepEqual({ members: names.join(""), serving: serving.join(""), withdrawn: withdrawn.join("") }, want);
  });
}

const withNode = { machines: [machineIn("a", "Joined")], loaded: ["a"] };
const addressCases = [
  ["a DNS name is put in lower case", { result: "LB.Example" }, ["lb.example", "Serving"]],
  ["other text is no address", { result: "lb example" }, ["", "BalancerAddressWrong"]],
  ["the address follows until there is a node", { known: "old.example" }, ["lb.example", "Serving"]],
  ["and then it stays", { known: "old.example", ...withNode }, ["old.example", "BalancerAddressWrong"]],
  ["a worker is no member", { machines: [machineIn("a", "Joined", "work")] }, ["lb.example", "Serving"]],
];
for (const [name, given, want] of addressCases) {
  test(name, () => {
    const { endpoint, ready } = plan(given);
    assert.deepEqual([endpoint.address, ready.reason], want);
  });
}

test("a load balancer is the default only at a provider that makes real ones", () => {
  assert.equal(plan({}).endpoint.via, "provider");
  assert.equal(plan({ via: "nodes" }), undefined);
  assert.equal(plan({ type: "simulated" }), undefined);
  assert.equal(plan({ type: "simulated", via: "provider" }).endpoint.via, "provider");
});
