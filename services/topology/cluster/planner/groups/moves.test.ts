import assert from "node:assert/strict";
import { test } from "node:test";
import { noMoves, removal, upgradeInPlace, withClaims } from "./moves.js";

/** Returns a member that is in service, unless `facts` say otherwise. */
const member = (name, facts = {}) => ({
  name,
  reference: { name },
  node: {},
  isConnected: true,
  hasServed: true,
  ...facts,
});
const remove = (name, facts = {}) => removal(member(name, facts), "a cause");
const upgrade = (name, facts = {}) => upgradeInPlace(member(name, facts), "1.34.1");

// Each row has the requests, the options, and the result as "GRANTED MACHINES; WAITS". The budget allows two machines.
const CASES = [
  ["the budget grants up to its limit", [remove("a"), remove("b"), remove("c")], {}, "a b; c BudgetUsed"],
  [
    "machines that are new or disrupted do not count against the budget",
    [remove("a"), remove("b"), remove("new", { hasServed: false }), remove("down", { isDisrupted: true })],
    {},
    "a b new down; ",
  ],
  ["a held machine is skipped", [remove("a", { isHeld: true }), remove("b")], {}, "b; a Held"],
  ["a held machine that has been deleted is removed", [remove("a", { isHeld: true, isLeaving: true })], {}, "a; "],
  [
    "in strict order, no machine is removed ahead of a held machine",
    [remove("a", { isHeld: true }), remove("b")],
    { stopsAtRefusal: true },
    "; a Held",
  ],
  ["a silent machine can be removed", [remove("a", { isConnected: false })], {}, "a; "],
  [
    "an upgrade needs a node whose agent is connected and idle",
    [upgrade("a", { isConnected: false }), upgrade("b", { hasPermit: true }), upgrade("c", { node: undefined })],
    {},
    "; ",
  ],
  [
    "a group's own limit holds back only machines that are in service",
    [upgrade("a"), upgrade("b"), upgrade("down", { isDisrupted: true })],
    { room: 1 },
    "a down; ",
  ],
];

for (const [name, requests, options, expected] of CASES) {
  test(name, () => {
    const { granted, decisions } = withClaims(noMoves({ limit: 2, disrupted: [] }), requests, options);

    const grantedNames = granted.map((request) => request.member.name);
    const waits = decisions.flatMap((decision) => decision.waits ?? []);
    const waitTexts = waits.map(({ subject, reason }) => `${subject.name} ${reason}`);
    assert.equal(`${grantedNames.join(" ")}; ${waitTexts.join(", ")}`, expected);
  });
}
