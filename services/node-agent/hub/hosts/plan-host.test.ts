import assert from "node:assert/strict";
import { test } from "node:test";
import { conditionOf, READY } from "../../../../libs/api/conditions.js";
import { Report } from "../../../../libs/api/index.js";
import { kinds } from "../../../../libs/api/kinds.js";
import { Keyring } from "../../../../libs/secrets/keyring.js";
import { planHost } from "./plan-host.js";

const key = Keyring.generate();
const keyring = new Keyring(() => key, "the test's key");
keyring.use(keyring.currentId, Buffer.alloc(32).toString("base64"));
const environment = { nowMs: 1_000_000, keyring, defaultTrialTimes: { minReadyMs: 0, startupTimeoutMs: 0 } };

const profile = (name, spec) =>
  kinds.hostProfile.complete({ metadata: { name, generation: 1 }, spec: { selector: {}, ...spec } });
const motd = (name, content) => profile(name, { files: { "/etc/motd": { content } } });

/** Plans the host `web-1`. `link` overrides the state of its agent's link, and `change` the rest of the snapshot. */
function plan(link = {}, change = {}) {
  const host = kinds.host.complete({ metadata: { project: "default", name: "web-1" } });
  const snapshot = {
    stored: host,
    host,
    containers: [],
    profiles: [motd("base", "hello")],
    link: { isConnected: true, graceLeftMs: 0, unrecordedChanges: [], ...link },
    secretNamed: () => undefined,
    hostsOfProject: () => [host],
    profilesOfProject: [],
    machineOf: () => undefined,
    hostsWithId: () => [],
    ...change,
  };
  return planHost(snapshot, environment);
}

const { stateId } = plan().assignment;
const reporting = (status, more = {}) => ({ report: Report.fromPartial({ status: { stateId, ...status }, ...more }) });
const restart = { action: "restart", area: "service", target: "nginx", disruptive: true };
const problem = (waiting) => ({ area: "package", target: "nginx", message: "no candidate", waiting });

// Each row has the state of the agent's link, and the reason of the host's Ready condition.
const readinessCases = [
  ["a host with nothing to do has converged", reporting({}), "Converged"],
  ["a report about an earlier state does not count", reporting({ stateId: "earlier" }), "Converging"],
  ["a working agent is converging", reporting({}, { working: true }), "Converging"],
  ["a host on trial is still converging", reporting({ trial: "3s left" }), "Converging"],
  ["a pending step waits for a permit", reporting({ pending: [restart] }), "WaitingForPermit"],
  ["a problem that clears by itself is a wait", reporting({ problems: [problem(true)] }), "Waiting"],
  ["a failure outranks a wait", reporting({ problems: [problem(true), problem(false)] }), "Failing"],
  ["a hold outranks a failure", reporting({ hold: { id: "1" }, problems: [problem(false)] }), "Held"],
  ["an agent that stays disconnected is silent", { isConnected: false }, "AgentSilent"],
];

for (const [name, link, want] of readinessCases) {
  test(name, () => assert.equal(conditionOf(plan(link).writes[0].resource, READY).reason, want));
}

test("an agent that has just disconnected is not silent, and is checked again after its grace period", () => {
  const { writes, wakeAfterMs } = plan({ isConnected: false, graceLeftMs: 5_000 });
  assert.notEqual(conditionOf(writes[0].resource, READY).reason, "AgentSilent");
  assert.ok(wakeAfterMs >= 5_000);
});

const refusalCases = [
  ["conflicting profiles", [motd("a", "one"), motd("b", "two")], "ProfileConflict"],
  [
    "a missing Secret",
    [profile("a", { files: { "/key": { secret: { name: "tls", key: "key" } } } })],
    "SecretUnavailable",
  ],
];

for (const [name, profiles, want] of refusalCases) {
  test(`a host is sent no state with ${name}`, () => {
    const { assignment, writes } = plan(reporting({}), { profiles });
    assert.equal(assignment.state, undefined);
    assert.equal(conditionOf(writes[0].resource, READY).reason, want);
  });
}

const permitCases = [
  ["a permit for the host's state is passed on", stateId, "p1"],
  ["a permit for another state is not passed on", "earlier", ""],
];

for (const [name, permittedState, want] of permitCases) {
  test(name, () => {
    const budget = kinds.disruptionBudget.complete({
      spec: { permits: { "web-1": { id: "p1", stateId: permittedState } } },
    });
    assert.equal(plan({}, { budget }).assignment.permit, want);
  });
}
