import assert from "node:assert/strict";
import { test } from "node:test";
import { freshKeyring as fresh } from "../../test/support/keyring.js";
import { Keyring, keyIdOf } from "./keyring.js";

test("a sealed value opens only whole, under its own name and key", () => {
  const key = fresh();
  const sealed = key.seal("a", "pässword");
  assert.equal(key.unseal("a", sealed), "pässword");
  assert.notDeepEqual(key.seal("a", "pässword"), sealed);
  assert.throws(() => key.unseal("b", sealed), /damaged/);
  assert.throws(() => fresh().unseal("a", sealed), /another master key/);
  for (let at = 0; at < sealed.length; at++) {
    const altered = Buffer.from(sealed);
    altered[at] ^= 1;
    assert.throws(() => key.unseal("a", altered));
    assert.throws(() => key.unseal("a", sealed.subarray(0, at)));
  }
});

test("an empty or short key file is refused", () => {
  for (const text of ["", "c2hvcnQ="])
    assert.throws(() => new Keyring(() => text, "k.key"), /k\.key is not a master key/);
});

test("a key that is added to the file opens at once, and seals only once the installation chooses it", () => {
  let text = Keyring.generate();
  const ring = new Keyring(() => text, "k");
  const first = text;
  const second = Keyring.generate();
  const sealedWithSecond = new Keyring(() => second, "k").seal("a", "later");
  text = first + second;
  assert.equal(ring.unseal("a", sealedWithSecond), "later");
  assert.notEqual(keyIdOf(ring.seal("a", "b")), keyIdOf(sealedWithSecond));
  ring.use(keyIdOf(sealedWithSecond), "seed");
  assert.equal(keyIdOf(ring.seal("a", "b")), keyIdOf(sealedWithSecond));
});
