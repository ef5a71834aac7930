import assert from "node:assert/strict";
import { test } from "node:test";
import { HostProfileSpec } from "../../../../libs/api/index.js";
import { kinds } from "../../../../libs/api/kinds.js";
import { whyAgentIsTooOld } from "./old-agents.js";

const OLD = { agentVersion: "0.1.0" };
const NEW = { agentVersion: "0.2.0", cgroupVersion: 1 };

const verdict = (status, spec, needsRuntime = false) =>
  whyAgentIsTooOld(kinds.host.complete({ status }), HostProfileSpec.fromPartial(spec), needsRuntime);

test("an old agent keeps its node, and sets up no new one", () => {
  assert.match(verdict({ facts: OLD }, {}, true), /too old to set up a node; set the Project's agentVersion/);
  assert.equal(verdict({ facts: OLD, kubernetes: { joined: true } }, {}, true), undefined);
  assert.equal(verdict({ facts: NEW }, {}, true), undefined);
});

test("an old agent is sent no rule that it would take to be open to all", () => {
  const allowing = (rule) => ({ firewall: { allow: { metrics: { fromPodInterfaces: true, ...rule } } } });
  assert.match(verdict({ facts: OLD }, allowing()), /fromPodInterfaces in the rule metrics/);
  assert.equal(verdict({ facts: OLD }, allowing({ fromCluster: true })), undefined);
  assert.equal(verdict({ facts: NEW }, allowing()), undefined);
});
