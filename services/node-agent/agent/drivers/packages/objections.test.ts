import assert from "node:assert/strict";
import { test } from "node:test";
import { Package, Presence } from "../../../../../libs/api/index.js";
import { objectionTo } from "./objections.js";

const NEW = { from: "", to: "1" };
const UPGRADED = { from: "1", to: "2" };
const DOWNGRADED = { from: "2", to: "1" };
const REMOVED = { from: "1", to: "" };

/** In each row, installing `web` has one effect on `lib`. */
const cases = [
  ["a new dependency is accepted", { effect: NEW }, undefined],
  ["an upgraded dependency is accepted", { effect: UPGRADED }, undefined],
  ["an absent package is not installed", { effect: NEW, declared: { state: Presence.ABSENT } }, /declared absent/],
  ["a pinned package is not moved", { effect: UPGRADED, declared: { version: "1" } }, /pinned to 1/],
  ["a held package is not moved", { effect: UPGRADED, held: true }, /an administrator holds/],
  ["an excluded package is not moved", { effect: UPGRADED, excluded: ["lib"] }, /excluded from updates/],
  ["a dependency is not downgraded", { effect: DOWNGRADED }, /set allowDowngrade/],
  ["a dependency may allow its own downgrade", { effect: DOWNGRADED, declared: { allowDowngrade: true } }, undefined],
  ["an undeclared package is not removed", { effect: REMOVED }, /would also remove lib/],
  ["a declared package is not removed", { effect: REMOVED, declared: { state: Presence.PRESENT } }, /declared present/],
  ["a leftover dependency may be removed", { effect: { ...REMOVED, isLeftover: true } }, undefined],
  ["an obsoleted package may be removed", { effect: { ...REMOVED, replacedBy: "web" } }, undefined],
  ["a held leftover is not removed", { effect: { ...REMOVED, isLeftover: true }, held: true }, /which is held/],
];
for (const [name, { effect, declared, held = false, excluded }, expected] of cases) {
  test(name, () => {
    const effects = [
      { name: "web", ...NEW },
      { name: "lib", ...effect },
    ];
    const objection = objectionTo(effects, [{ action: "install", name: "web", version: "" }], {
      wanted: declared ? { lib: Package.fromPartial(declared) } : {},
      installed: new Map([["lib", { version: effect.from, held }]]),
      excluded,
    });
    if (expected === undefined) assert.equal(objection, undefined);
    else assert.match(objection, expected);
  });
}
