import assert from "node:assert/strict";
import { test } from "node:test";
import { HostProfileSpec, ServiceState } from "../../../../libs/api/index.js";
import { kinds } from "../../../../libs/api/kinds.js";
import { whyAgentIsTooOld } from "./old-agents.js";

const OLD = { agentVersion: "0.1.0" };
const NEW = { agentVersion: "0.2.0", cgroupVersion: 1 };

const refusalOf = (status, spec, { needsRuntime = false } = {}) =>
  whyAgentIsTooOld(kinds.host.complete({ status }), HostProfileSpec.fromPartial(spec), needsRuntime);

test("an old agent may run a node that has joined, but may not set up a new one", () => {
  assert.match(
    refusalOf({ facts: OLD }, {}, { needsRuntime: true }),
    /too old to set up a node; set the Project's agentVersion/,
  );
  assert.equal(refusalOf({ facts: OLD, kubernetes: { joined: true } }, {}, { needsRuntime: true }), undefined);
  assert.equal(refusalOf({ facts: NEW }, {}, { needsRuntime: true }), undefined);
});

test("an old agent is sent no firewall rule that it would misread as open to all", () => {
  const allowing = (rule) => ({ firewall: { allow: { metrics: { fromPodInterfaces: true, ...rule } } } });
  assert.match(refusalOf({ facts: OLD }, allowing()), /fromPodInterfaces in the rule metrics/);
  assert.equal(refusalOf({ facts: OLD }, allowing({ fromCluster: true })), undefined);
  assert.equal(refusalOf({ facts: NEW }, allowing()), undefined);
});

const NEWER_FEATURES = [
  [{ links: { "/l": { target: "/t" } } }, /too old for links/],
  [{ files: { "/f": { mode: "0600" } } }, /too old for the fields of file \/f/],
  [{ files: { "/f": { content: "", reload: ["nginx"] } } }, /too old for the fields of file \/f/],
  [{ users: { u: { system: true } } }, /too old for the fields of user u/],
  [{ services: { s: { state: ServiceState.MASKED } } }, /too old for the fields of service s/],
  [{ packages: { p: { after: ["user u"] } } }, /too old for the fields of package p/],
];

test("an old agent is sent nothing that it would ignore, or take for an empty file", () => {
  for (const [spec, want] of NEWER_FEATURES) {
    assert.match(refusalOf({ facts: OLD }, spec), want);
    assert.equal(refusalOf({ facts: NEW }, spec), undefined);
  }
  assert.equal(refusalOf({ facts: OLD }, { files: { "/f": { content: "a rendered template" } } }), undefined);
});

test("an old agent is not made a node of a network that it cannot set up", () => {
  const refusalIn = (infrastructure, facts = OLD) =>
    whyAgentIsTooOld(kinds.host.complete({ status: { facts } }), HostProfileSpec.create(), false, infrastructure);
  assert.match(refusalIn({ network: { podNetwork: "vxlan" } }), /too old for podNetwork: vxlan; set the Project's/);
  assert.match(refusalIn({ endpoint: { via: "nodes" } }), /too old for endpoint.via: nodes/);
  assert.equal(refusalIn({ network: { podNetwork: "vxlan" } }, NEW), undefined);
  assert.equal(refusalIn({ network: { podNetwork: "" }, endpoint: { via: "hosts" } }), undefined);
});
