import assert from "node:assert/strict";
import { test } from "node:test";
import { Package, Presence } from "../../../../../libs/api/index.js";
import { diffPackages } from "./diff-packages.js";

const ABSENT = { state: Presence.ABSENT };
const HELD = { version: "2", held: true };

/** Each row is about one package: how it is declared and installed, and what oakum has done to it before. */
const cases = [
  ["a missing package is installed", { declared: {} }, ["install"]],
  ["an installed package is left alone", { declared: {}, installed: { version: "2" } }, []],
  ["an absent package that is not there is left alone", { declared: ABSENT }, []],
  [
    "an unfinished package is installed again",
    { declared: {}, installed: { version: "2", broken: true } },
    ["install"],
  ],
  ["a pinned package is held", { declared: { version: "2" }, installed: { version: "2" } }, ["hold"]],
  ["oakum lifts its own hold when the pin goes", { declared: {}, installed: HELD, isOwnHold: true }, ["unhold"]],
  ["a package keeps its hold until it is removed", { declared: ABSENT, installed: HELD, isOwnHold: true }, ["remove"]],
  ["an administrator's hold blocks a new version", { declared: { version: "3" }, installed: HELD }, ["blocked"]],
  [
    "overrideHold lets the version change",
    { declared: { version: "3", overrideHold: true }, installed: HELD },
    ["install"],
  ],
  [
    "overrideHold does not allow a removal",
    { declared: { ...ABSENT, overrideHold: true }, installed: HELD },
    ["blocked"],
  ],
  [
    "oakum's own hold does not block a new version",
    { declared: { version: "3" }, installed: HELD, isOwnHold: true },
    ["install"],
  ],
  [
    "someone else's upgrade past a pin is not undone",
    { declared: { version: "1" }, installed: { version: "2" }, pin: "1" },
    ["blocked"],
  ],
  [
    "allowDowngrade: false keeps even an earlier pin",
    { declared: { version: "1", allowDowngrade: false }, installed: { version: "2" }, pin: "2" },
    ["blocked"],
  ],
  ["a downgrade is blocked", { declared: { version: "1" }, installed: { version: "2" } }, ["blocked"]],
  [
    "allowDowngrade allows a downgrade",
    { declared: { version: "1", allowDowngrade: true }, installed: { version: "2" } },
    ["install"],
  ],
  ["an earlier pin can be undone", { declared: { version: "1" }, installed: { version: "2" }, pin: "2" }, ["install"]],
  [
    "an earlier pin of the kubelet cannot be undone",
    { name: "kubelet", declared: { version: "1" }, installed: { version: "2" }, pin: "2" },
    ["blocked"],
  ],
];
for (const [title, { name = "web", declared, installed, isOwnHold, pin }, expected] of cases) {
  test(title, () => {
    const changes = diffPackages({ [name]: Package.fromPartial(declared) }, new Map(installed && [[name, installed]]), {
      heldPackages: isOwnHold ? [name] : [],
      installedPins: pin && { [name]: pin },
    });
    const actions = changes.map(({ action }) => action);
    assert.deepEqual(actions, expected);
  });
}
