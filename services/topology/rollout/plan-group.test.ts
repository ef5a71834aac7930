import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { holds, isReady, withConditions } from "../../../libs/api/conditions.js";
import { kinds } from "../../../libs/api/kinds.js";
import { freeNames } from "../names.js";
import { isAlive, planGroup } from "./plan-group.js";

/** `a1` is ready in zone a, `a1?` is not ready, and `a1-` is being deleted. */
const machine = (word) =>
  kinds.machine.complete({
    metadata: { name: word.replace(/[?-]$/, ""), deletingSince: word.endsWith("-") ? new Date(0) : undefined },
    status: {
      zone: word[0],
      conditions: word.endsWith("?") ? [] : withConditions([], { Ready: holds("Up") }, new Date(0)),
    },
  });
const machines = (words) => words.split(" ").filter(Boolean).map(machine);

const cases = [
  ["a settled group is left alone", 2, "a1 b1", "", 0, ""],
  ["a new group starts all at once", 3, "", "", 3, ""],
  ["a machine being deleted is replaced at once", 2, "a1 b1-", "", 1, ""],
  ["shrinking empties the fullest zones first", 2, "a1 a2 b1 b2 c1", "", 0, "a1 b1 a2"],
  ["shrinking takes a machine that is not ready first", 2, "a1 a2 b1?", "", 0, "b1"],
  ["a replacement starts with one new machine", 2, "", "a1 b1", 1, ""],
  ["no old machine goes before its successor is ready", 2, "a2?", "a1 b1", 0, ""],
  ["the old machine in the successor's zone goes", 2, "b2", "a1 b1", 0, "b1"],
  ["the next waits until the old one is gone", 2, "b2", "a1 b1-", 0, ""],
  ["a broken old machine goes first", 2, "a2", "a1 b1?", 0, "b1"],
  ["zero replicas removes everything", 0, "a2", "a1", 0, "a2 a1"],
];
for (const [name, replicas, current, outdated, add, remove] of cases) {
  test(name, () => {
    const steps = planGroup({ replicas, current: machines(current), outdated: machines(outdated) });
    assert.deepEqual([steps.add, steps.remove.map(({ metadata }) => metadata.name).join(" ")], [add, remove]);
  });
}

test("from any state a group converges, and never gives up ready machines that it needs", () => {
  const group = (tag) =>
    fc
      .array(fc.tuple(fc.constantFrom(..."abc"), fc.constantFrom("", "", "?", "-")), { maxLength: 6 })
      .map((all) => all.map(([zone, state], i) => machine(`${zone}${tag}${i}${state}`)));
  const check = (replicas, current, outdated) => {
    let state = { replicas, current, outdated };
    for (let round = 0; round < 20; round++) {
      const { add, remove } = planGroup(state);
      const ready = [...state.current, ...state.outdated].filter(isReady);
      assert.ok(ready.filter((m) => !remove.includes(m)).length >= Math.min(replicas, ready.length));
      const settle = (all) =>
        all.filter((m) => isAlive(m) && !remove.includes(m)).map(({ metadata }) => machine(metadata.name));
      const added = Array.from({ length: add }, (_, i) => machine(`a${round}x${i}?`));
      state = { replicas, current: [...settle(state.current), ...added], outdated: settle(state.outdated) };
    }
    assert.deepEqual(
      [state.current.length, state.outdated.length, planGroup(state)],
      [replicas, 0, { add: 0, remove: [] }],
    );
  };
  fc.assert(fc.property(fc.nat(6), group("new"), group("old"), check), { seed: 3, numRuns: 300 });
});

test("names are repeatable, skip those taken, and fit a host name", () => {
  const [first, second] = freeNames("shop", "seed", () => false);
  assert.equal(freeNames("shop", "seed", (name) => name === first).next().value, second);
  assert.match(freeNames(`${"x".repeat(56)}-yyyy`, "seed", () => false).next().value, /^x{56}-[a-z0-9]{5}$/);
});
