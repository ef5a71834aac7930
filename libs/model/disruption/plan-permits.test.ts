import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { planPermits } from "./plan-permits.js";

const member = (name, more = {}) => ({
  name,
  limits: ["L"],
  stateId: "new",
  wantsPermit: true,
  spentPermit: "",
  held: false,
  availability: "up",
  ...more,
});
let made = 0;
const plan = (members, permits = {}, limits = { L: 1 }) =>
  planPermits(
    { members, permits: new Map(Object.entries(permits)), limits: new Map(Object.entries(limits)) },
    new Date(0),
    () => `id${++made}`,
  );
const given = { id: "given", stateId: "new" };
const leaving = { claimed: true, leaving: true };

const cases: [name: string, members: object[], permits: object, limitSize: number, holders: string, reason: string][] =
  [
    ["one at a time, by name", [member("b"), member("a")], {}, 1, "a", "BudgetUsed"],
    ["as many as the limit", [member("a"), member("b"), member("c")], {}, 2, "a b", "BudgetUsed"],
    [
      "a spent permit makes room",
      [member("a", { spentPermit: "given", wantsPermit: false }), member("b")],
      { a: given },
      1,
      "b",
      "Disrupting",
    ],
    [
      "a permit never expires, even with its host silent",
      [member("a", { availability: "unknown" }), member("b")],
      { a: given },
      1,
      "a",
      "BudgetUsed",
    ],
    ["the permit of a deleted host ends", [member("b")], { a: given }, 1, "b", "Disrupting"],
    [
      "a failure stops the spread, though there is room",
      [member("a", { failure: "x" }), member("b")],
      { a: given },
      5,
      "a",
      "Stopped",
    ],
    [
      "a failure of a host with no permit stops nothing",
      [member("a", { failure: "x", wantsPermit: false }), member("b")],
      {},
      1,
      "b",
      "Disrupting",
    ],
    [
      "a silent host counts, and gets none",
      [member("a", { availability: "unknown" }), member("b")],
      {},
      1,
      "",
      "BudgetUsed",
    ],
    ["a held host gets none and takes no room", [member("a", { held: true }), member("b")], {}, 1, "b", "Disrupting"],
    [
      "a host that is down is not blocked by being down",
      [member("a"), member("b", { availability: "down" }), member("c", { availability: "unknown" })],
      {},
      1,
      "b",
      "BudgetUsed",
    ],
    [
      "hosts that are all down still try one state in turn",
      ["a", "b"].map((name) => member(name, { availability: "down" })),
      {},
      1,
      "a",
      "BudgetUsed",
    ],
    [
      "another's failure keeps no host down",
      [member("a", { failure: "x" }), member("b", { availability: "down", stateId: "other" })],
      { a: given },
      1,
      "a b",
      "Stopped",
    ],
    [
      "limits that share no host do not wait for each other",
      [member("a", { failure: "x" }), member("b", { limits: ["M"] })],
      { a: given },
      1,
      "a b",
      "Stopped",
    ],
    [
      "a host that is being worked on needs no more room",
      [member("a"), member("b", { claimed: true })],
      { a: given },
      1,
      "a b",
      "Disrupting",
    ],
    [
      "a leaving host does not take a change that has stopped",
      [member("a", { failure: "x" }), member("b", leaving)],
      { a: given },
      5,
      "a",
      "Stopped",
    ],
    ["leaving hosts take a change in turn", [member("a", leaving), member("b", leaving)], {}, 1, "a", "BudgetUsed"],
    [
      "a leaving host waits for its wave",
      [member("a", { needs: "wave" }), member("b", { ...leaving, needs: "wave" })],
      {},
      5,
      "a",
      "InWaves",
    ],
    [
      "a holder that comes back late does not join a host that is trying the corrected state",
      [member("a"), member("b", { availability: "down" })],
      { a: { id: "old", stateId: "old" }, b: given },
      1,
      "b",
      "BudgetUsed",
    ],
    [
      "as many permits as the limit pass to a corrected state",
      [member("a", { stateId: "corrected" }), member("b", { stateId: "corrected" })],
      { a: given, b: given },
      2,
      "a b",
      "Disrupting",
    ],
    ["nothing wanted is idle", [member("a", { wantsPermit: false })], {}, 1, "", "Idle"],
  ];
for (const [name, members, permits, limitSize, holders, reason] of cases) {
  test(name, () => {
    const result = plan(members, permits, { L: limitSize });
    assert.deepEqual([[...result.permits.keys()].sort().join(" "), result.reason], [holders, reason]);
  });
}

test("a permit passes to the corrected state, under a new id", () => {
  const { id, stateId } = plan([member("a", { stateId: "corrected" }), member("b")], { a: given }).permits.get("a");
  assert.deepEqual([id === given.id, stateId], [false, "corrected"]);
});

test("no grant takes a limit past its size, and a second plan changes nothing", () => {
  const drawn = fc.record({
    limits: fc.subarray(["L", "M"], { minLength: 1 }),
    stateId: fc.constantFrom("new", "other"),
    wantsPermit: fc.boolean(),
    availability: fc.constantFrom("up", "up", "up", "down", "unknown"),
    failure: fc.constantFrom(undefined, undefined, undefined, "x"),
    hasPermit: fc.constantFrom(false, false, false, true),
  });
  const limits = fc.record({ L: fc.integer({ min: 1, max: 4 }), M: fc.integer({ min: 1, max: 4 }) });
  const property = fc.property(fc.array(drawn, { maxLength: 8 }), limits, (all, sizes) => {
    // A host that fails only once it has been given its turn shows in the next plan, not in this one.
    const members = all.map((more, index) =>
      member(`h${index}`, { ...more, failure: more.hasPermit ? more.failure : undefined }),
    );
    const before = Object.fromEntries(members.filter(({ hasPermit }) => hasPermit).map(({ name }) => [name, given]));
    const { permits } = plan(members, before, sizes);
    for (const granted of members.filter((m) => permits.has(m.name) && !m.hasPermit && m.availability === "up")) {
      for (const limit of granted.limits) {
        const out = members.filter((m) => m.limits.includes(limit) && (permits.has(m.name) || m.availability !== "up"));
        assert.ok(out.length <= sizes[limit] && !out.some(({ failure }) => failure));
      }
    }
    assert.deepEqual(plan(members, Object.fromEntries(permits), sizes).permits, permits);
  });
  fc.assert(property, { seed: 1, numRuns: 2_000 });
});
