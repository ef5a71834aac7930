import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { test } from "node:test";
import { freshKeyring } from "../../test/support/keyring.js";
import { checkSealedFile, seal, unseal } from "./sealed-file.js";

const keyring = freshKeyring();
const pieces = [randomBytes(40), randomBytes(32), randomBytes(1)];
const partsOf = (source) => Readable.from(source).toArray();
const unsealBytes = async (bytes, keys = keyring) => Buffer.concat(await partsOf(unseal(Readable.from([bytes]), keys)));
const sealedParts = () => partsOf(seal(Readable.from(pieces), keyring));

test("a sealed file opens with its master key alone, however the stream is split into chunks", async () => {
  const file = Buffer.concat(await sealedParts());
  const byteByByte = Readable.from([...file].map((byte) => Buffer.of(byte)));
  assert.deepEqual(Buffer.concat(await partsOf(unseal(byteByByte, keyring))), Buffer.concat(pieces));
  await assert.rejects(unsealBytes(file, freshKeyring()), /sealed under another master key/);
});

test("truncation or a changed bit anywhere after the first line is noticed without the key", async () => {
  const file = Buffer.concat(await sealedParts());
  for (let offset = file.indexOf("\n") + 1; offset < file.length; offset++) {
    const changed = Buffer.from(file);
    changed[offset] ^= 1;
    for (const bytes of [changed, file.subarray(0, offset)]) {
      await assert.rejects(checkSealedFile(Readable.from([bytes])), /damaged|cut short/);
    }
  }
});

test("pieces cannot be dropped or moved, even with a new checksum", async () => {
  const [start, first, second, third, end, checksum] = await sealedParts();
  const edits = [
    [start, first, third, end],
    [start, second, first, third, end],
    [start, first, second, third],
  ];
  for (const parts of edits) {
    const digest = createHash("sha256").update(Buffer.concat(parts)).digest();
    await assert.rejects(unsealBytes(Buffer.concat([...parts, checksum.subarray(0, 4), digest])), /damaged|cut short/);
  }
});
