import assert from "node:assert/strict";
import { test } from "node:test";
import { planPermits } from "./plan-permits.js";

/** Hosts that all want a wave's permit under a limit of one, and the budget's record between two plans. */
function fleet(size, more = () => ({})) {
  const members = Array.from({ length: size }, (_, at) => ({
    name: `h${String(at).padStart(2, "0")}`,
    limits: ["L"],
    cohort: "web",
    needs: "wave",
    stateId: "new",
    wantsPermit: true,
    spentPermit: "",
    held: false,
    availability: "up",
    ...more(at),
  }));
  let record = { permits: new Map() };
  let made = 0;
  function plan() {
    record = planPermits({ ...record, members, limits: new Map([["L", 1]]) }, new Date(0), () => `id${++made}`);
    return record;
  }
  const holders = () => members.filter(({ name }) => record.permits.has(name));
  function finishWave(outcome = {}) {
    for (const holder of holders()) {
      Object.assign(holder, { wantsPermit: false, spentPermit: record.permits.get(holder.name).id, ...outcome });
    }
  }
  function sizes(outcome) {
    const seen = [];
    while (plan().permits.size > 0) {
      seen.push(record.permits.size);
      finishWave(outcome);
    }
    return seen;
  }
  return { members, plan, holders, finishWave, sizes };
}

const cases = [
  ["waves double, beyond the limit", 20, () => ({}), [1, 2, 4, 8, 5]],
  ["a step that also disrupts stays within the limit", 4, () => ({ needs: "both" }), [1, 1, 1, 1]],
  ["a control plane goes one at a time", 3, () => ({ largestWave: 1 }), [1, 1, 1]],
  ["a silent host holds up no wave", 4, (at) => (at === 0 ? { availability: "unknown" } : {}), [1, 2]],
  ["each cohort has a first host of its own", 8, (at) => ({ cohort: at < 1 ? "db" : "web" }), [1, 1, 2, 4]],
];
for (const [name, size, more, want] of cases) test(name, () => assert.deepEqual(fleet(size, more).sizes(), want));

test("a host that showed nothing makes the waves no larger", () => {
  assert.deepEqual(fleet(3).sizes({ spentWithoutProof: true }), [1, 1, 1]);
});

function inThirdWave() {
  const hosts = fleet(20);
  for (let wave = 0; wave < 2; wave++) {
    hosts.plan();
    hosts.finishWave();
  }
  assert.equal(hosts.plan().permits.size, 4);
  return hosts;
}

test("another change in the middle begins with one host again", () => {
  const hosts = inThirdWave();
  for (const member of hosts.members) Object.assign(member, { stateId: "newer", wantsPermit: true });
  assert.deepEqual(hosts.sizes(), [1, 2, 4, 8, 5]);
});

for (const [name, fault, reason] of [
  ["fails", { failure: "x" }, "Stopped"],
  ["falls silent", { availability: "unknown" }, "InWaves"],
]) {
  test(`a host of a wave that ${name} stops the next`, () => {
    const hosts = inThirdWave();
    const [one] = hosts.holders();
    hosts.finishWave();
    Object.assign(one, { spentPermit: "", ...fault });
    const plan = hosts.plan();
    assert.deepEqual([[...plan.permits.keys()], plan.reason], [[one.name], reason]);
  });
}

for (const [name, fault] of [
  ["a new machine that fails", { limits: [], warnsCohort: true }],
  ["a host that has gone back and lost its permit", { hasFailedChange: true }],
]) {
  test(`${name} stops the change`, () => {
    const plan = fleet(3, (at) => (at === 0 ? { wantsPermit: false, failure: "x", ...fault } : {})).plan();
    assert.deepEqual([plan.permits.size, plan.reason], [0, "Stopped"]);
  });
}
