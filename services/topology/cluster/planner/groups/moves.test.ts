import assert from "node:assert/strict";
import { test } from "node:test";
import { noMoves, removal, upgradeInPlace, withClaims } from "./moves.js";

/** A node that serves, unless `facts` say otherwise. */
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

const CASES = [
  ["the budget grants up to its limit", [remove("a"), remove("b"), remove("c")], {}, "a b; c BudgetUsed"],
  [
    "machines that are new or disrupted take no room",
    [remove("a"), remove("b"), remove("new", { hasServed: false }), remove("down", { isDisrupted: true })],
    {},
    "a b new down; ",
  ],
  ["a held machine is passed over", [remove("a", { isHeld: true }), remove("b")], {}, "b; a Held"],
  ["a held machine that is deleted goes", [remove("a", { isHeld: true, isLeaving: true })], {}, "a; "],
  [
    "in strict order, none goes ahead of a held machine",
    [remove("a", { isHeld: true }), remove("b")],
    { stopsAtRefusal: true },
    "; a Held",
  ],
  ["a silent machine can be removed", [remove("a", { isConnected: false })], {}, "a; "],
  [
    "an upgrade needs a node whose agent is there and idle",
    [upgrade("a", { isConnected: false }), upgrade("b", { hasPermit: true }), upgrade("c", { node: undefined })],
    {},
    "; ",
  ],
  [
    "a group's own limit leaves out only the machines that serve",
    [upgrade("a"), upgrade("b"), upgrade("down", { isDisrupted: true })],
    { room: 1 },
    "a down; ",
  ],
];
for (const [name, requests, options, expected] of CASES) {
  test(name, () => {
    const { granted, decisions } = withClaims(noMoves({ limit: 2, disrupted: [] }), requests, options);
    const waits = decisions
      .flatMap(({ waits = [] }) => waits)
      .map(({ subject, reason }) => `${subject.name} ${reason}`);
    assert.equal(`${granted.map((request) => request.member.name).join(" ")}; ${waits.join(", ")}`, expected);
  });
}
