import assert from "node:assert/strict";
import { test } from "node:test";
import { armor, generateX25519Identity, identityToRecipient } from "age-encryption";
import { decryptEntry, identitiesIn, SecretsFile } from "./secrets-file.js";

const key = await generateX25519Identity();
const otherKey = await generateX25519Identity();
const recipient = await identityToRecipient(key);
const otherRecipient = await identityToRecipient(otherKey);
const reread = (file) => new SecretsFile("s.yaml", file.toString());
async function fileOf(values) {
  const file = new SecretsFile("s.yaml", `# who can read\nrecipients: ${recipient}\n`);
  for (const [name, value] of Object.entries(values)) await file.set(name, value);
  return reread(file);
}

test("any text comes back as it was, in the order of names", async () => {
  const values = { "b/k": "\uFEFFpäss\r\n\0", "a/1.30": "no", "c/__proto__": "oakum-secret b/k\n" };
  assert.deepEqual([...(await (await fileOf(values)).decryptAll([otherKey, key]))], Object.entries(values).sort());
});

test("a wrong key, any changed byte and another name are each refused", async () => {
  const { armored } = (await fileOf({ "db/password": "x" })).entries.get("db/password");
  await assert.rejects(decryptEntry("db/password", armored, [otherKey]), /not encrypted to this key/);
  for (const name of ["db/passwor", "db/password2", "web/password"]) {
    await assert.rejects(decryptEntry(name, armored, [key]), /under another name/);
  }
  const bytes = armor.decode(armored);
  for (let at = 0; at < bytes.length; at++) {
    await assert.rejects(
      decryptEntry("db/password", armor.encode(bytes.with(at, bytes[at] ^ 1)), [key]),
      /damaged|not encrypted to this key/,
    );
  }
});

test("a write touches one entry, and a rekey shuts a recipient out", async () => {
  const file = await fileOf({ "a/k": "1", "c/k": "3" });
  const before = file.toString();
  await file.set("b/k", "2");
  const edited = reread(file);
  assert.deepEqual([edited.delete("b/k"), edited.delete("z/k"), edited.toString()], [true, false, before]);

  const rekeyed = reread(file);
  await assert.rejects(rekeyed.rekey([key], [], [recipient]), /nobody could read/);
  await assert.rejects(rekeyed.rekey([key], [otherKey], []), /^Error: a private key is not an age recipient/);
  await rekeyed.rekey([key], [otherRecipient], [recipient]);
  assert.deepEqual([...(await reread(rekeyed).decryptAll([otherKey])).values()], ["1", "2", "3"]);
  await assert.rejects(reread(rekeyed).decryptAll([key]), /s\.yaml:\d+:3: a\/k: it is not encrypted to this key/);
});

test("a bad file is refused by line, and no error quotes a value or a key", () => {
  const cases = {
    "secrets:\n  db/password: planted\n": /^s\.yaml:2:3: db\/password: is not encrypted; /,
    "secrets:\n  Db: '-----BEGIN AGE'\n": /^s\.yaml:2:3: Db: "Db" is not an entry's name/,
    "secret: {}\n": /^s\.yaml:1:1: secret: unknown field/,
    "secrets: {a/b: 'planted": /^s\.yaml:1:\d+: document: this is not YAML/,
    "- planted": /expected recipients and secrets/,
  };
  for (const [text, pattern] of Object.entries(cases)) {
    assert.throws(
      () => new SecretsFile("s.yaml", text),
      ({ message }) => pattern.test(message) && !message.includes("planted"),
      text,
    );
  }
  assert.throws(() => identitiesIn(key.slice(0, -1), "k"), {
    message: "k does not hold age identities; make one with age-keygen",
  });
});
