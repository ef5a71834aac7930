import assert from "node:assert/strict";
import { test } from "node:test";
import { MasterKey } from "./master-key.js";

const fresh = () => new MasterKey(MasterKey.generate(), "test");

test("a sealed value opens only whole, under its own name and key", () => {
  const key = fresh();
  const sealed = key.seal("a", "pässword");
  assert.equal(key.unseal("a", sealed), "pässword");
  assert.notDeepEqual(key.seal("a", "pässword"), sealed);
  assert.throws(() => key.unseal("b", sealed), /damaged/);
  assert.throws(() => fresh().unseal("a", sealed), /another master key/);
  for (let at = 0; at < sealed.length; at++) {
    assert.throws(() => key.unseal("a", Buffer.from(sealed.map((byte, index) => (index === at ? byte ^ 1 : byte)))));
    assert.throws(() => key.unseal("a", sealed.subarray(0, at)));
  }
});

test("an empty or short key file is refused", () => {
  for (const text of ["", "c2hvcnQ="]) assert.throws(() => new MasterKey(text, "k.key"), /k\.key is not a master key/);
});
