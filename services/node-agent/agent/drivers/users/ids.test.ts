import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { withScratch } from "../../../../../libs/base/files.js";
import { freeIds } from "./choose-id.js";
import { findUsedIds } from "./used-ids.js";

const situation = { range: { min: 1000, max: 1005 }, assigned: [0, 1002, 65_534], used: new Set([1003]) };

test("ids count up from the highest account, skip those in use, and wrap around", () => {
  assert.deepEqual([...freeIds("ada", { ...situation, isComplete: true })], [1004, 1005, 1000, 1001]);
});

test("after a search that was cut short, an id is far from those that useradd gives", () => {
  for (const name of ["ada", "bob", "cleo"]) {
    const [id] = freeIds(name, { ...situation, range: { min: 1000, max: 60_000 }, isComplete: false });
    assert.ok(30_000 < id && id <= 60_000, String(id));
  }
});

test("the search for ids stops at its limit, and says so", () =>
  withScratch(async (root) => {
    mkdirSync(join(root, "home"));
    for (const name of ["a", "b", "c"]) writeFileSync(join(root, "home", name), "");
    const search = (maxEntries) => findUsedIds(join(root, "home"), root, { maxEntries, maxMs: 60_000 });
    assert.deepEqual([(await search(3)).isComplete, (await search(4)).isComplete], [false, true]);
  }));
