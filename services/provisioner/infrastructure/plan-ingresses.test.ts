import assert from "node:assert/strict";
import { test } from "node:test";
import { ConditionStatus } from "../../../libs/api/index.js";
import { kinds } from "../../../libs/api/kinds.js";
import { GROUP_LABEL } from "../../../libs/api/labels.js";
import { planIngresses } from "./plan-ingresses.js";

const ADDRESSES = { a: "10.0.0.1", b: "10.0.0.2" };
const BOTH = Object.values(ADDRESSES);
const INGRESS = { name: "web", via: "hosts", address: "10.0.0.100", groups: ["web"], port: 80, targetPort: 8080 };

/**
 * Plans an ingress whose two machines are both its members and its balancers. Unless `reports` says otherwise, a holds
 * the address, and both have loaded the planned revision, know each other and find both members healthy.
 */
function plan({ reports = {}, leaving = [], wasActive = ["a", "b"] }) {
  const infrastructure = kinds.clusterInfrastructure.complete({
    spec: { ingresses: [INGRESS] },
    status: { ingresses: [{ name: "web", balancers: wasActive.map((name) => ({ name, active: true })) }] },
  });
  const machines = Object.entries(ADDRESSES).map(([name, address]) =>
    kinds.machine.complete({
      metadata: {
        name,
        labels: { [GROUP_LABEL]: "web" },
        deletingSince: leaving.includes(name) ? new Date(0) : undefined,
      },
      status: { addresses: [address], firstReadyAt: new Date(0) },
    }),
  );
  function planWith(revision) {
    function hostOf({ metadata: { name } }) {
      const report = {
        name: "web",
        revision,
        holdsAddress: name === "a",
        peers: BOTH,
        healthy: BOTH,
        ...reports[name],
      };
      const conditions = [{ type: "Connected", status: ConditionStatus.TRUE }];
      return kinds.host.complete({ status: { conditions, balancers: [report] } });
    }
    return planIngresses(infrastructure, { machines, hostOf, provider: undefined, now: new Date(0) });
  }

  const { ingresses, serving, withdrawn, alarms } = planWith(planWith("").ingresses[0].revision);
  const active = ingresses[0].balancers.filter((balancer) => balancer.active).map(({ name }) => name);
  return { reason: ingresses[0].conditions[0].reason, active, serving, withdrawn, alarms: alarms.length };
}

const healthy = { reason: "Serving", active: ["a", "b"], serving: ["a", "b"], withdrawn: [], alarms: 0 };
const onlyA = { ...healthy, active: ["a"], serving: ["a"] };
const cases = [
  ["serves with both machines", {}, healthy],
  ["activates a new balancer once the others know it", { wasActive: ["a"] }, healthy],
  ["keeps a new balancer passive until then", { wasActive: ["a"], reports: { a: { peers: [] } } }, onlyA],
  ["deactivates a balancer that alone reaches no member", { reports: { b: { healthy: [] } } }, onlyA],
  ["withdraws a leaving machine", { leaving: ["b"] }, { ...onlyA, withdrawn: ["b"] }],
  ["keeps a leaving machine that holds the address", { leaving: ["a"] }, { ...healthy, active: ["b"], serving: ["b"] }],
  [
    "keeps a leaving machine until the balancers have dropped it",
    { leaving: ["b"], reports: { a: { revision: "old" } } },
    { ...onlyA, reason: "Loading" },
  ],
  [
    "raises an alarm when two hold the address",
    { reports: { b: { holdsAddress: true } } },
    { ...healthy, reason: "SeveralHolders", alarms: 1 },
  ],
  ["says when none holds the address", { reports: { a: { holdsAddress: false } } }, { ...healthy, reason: "NoHolder" }],
  [
    "does not count a member that fails its health check as serving",
    { reports: { a: { healthy: [ADDRESSES.a] }, b: { healthy: [ADDRESSES.a] } } },
    { ...healthy, reason: "MembersFailing", serving: ["a"] },
  ],
];
for (const [name, given, expected] of cases) test(name, () => assert.deepEqual(plan(given), expected));
