import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { readSigningKeys, rearmour } from "./signing-keys.js";

const CREATED_AT = 1_000;
const NEVER = Number.POSITIVE_INFINITY;
const USAGE = { certify: 1, sign: 2, encrypt: 4 };

function uint32(value) {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

const packet = (tag, body) => Buffer.of(0xc0 | tag, body.length, ...body);
const subpacket = (type, body) => [body.length + 1, type, ...body];
const keyBody = (version) => [version, ...uint32(CREATED_AT), 22];

const KEY = packet(6, keyBody(4));
const SUBKEY = packet(14, keyBody(4));
const FINGERPRINT = createHash("sha1")
  .update(Buffer.of(0x99, 0, 6, ...keyBody(4)))
  .digest();

/** Builds a signature packet with no cryptographic part, which the reader does not look at. */
function signature({ lifetime = 0, at = CREATED_AT, usage = USAGE.sign, issuer = FINGERPRINT.subarray(-8) }) {
  const hashed = [
    ...subpacket(2, uint32(at)),
    ...subpacket(9, uint32(lifetime)),
    ...subpacket(27, [usage]),
    ...subpacket(16, issuer),
  ];
  return packet(2, [4, 0x13, 22, 8, 0, hashed.length, ...hashed, 0, 0]);
}

const CERTIFY_ONLY = [KEY, signature({ usage: USAGE.certify })];

/** Each row has a key's packets, and the lifetime in seconds that follows from them. */
const cases = [
  ["a key with no lifetime never expires", [KEY, signature({})], NEVER],
  ["a key expires after its lifetime", [KEY, signature({ lifetime: 50 })], 50],
  ["the newest self-signature counts", [KEY, signature({ lifetime: 90, at: 2_000 }), signature({ lifetime: 50 })], 90],
  [
    "another key's signature does not count",
    [KEY, signature({ lifetime: 50 }), signature({ lifetime: 90, at: 2_000, issuer: Buffer.alloc(8) })],
    50,
  ],
  [
    "a key that cannot sign expires with its last signing subkey",
    [...CERTIFY_ONLY, SUBKEY, signature({ lifetime: 70 }), SUBKEY, signature({ lifetime: 30 })],
    70,
  ],
  [
    "a subkey for encryption does not count",
    [...CERTIFY_ONLY, SUBKEY, signature({ lifetime: 30 }), SUBKEY, signature({ usage: USAGE.encrypt })],
    30,
  ],
  ["no subkey outlasts its key", [KEY, signature({ lifetime: 50 }), SUBKEY, signature({ lifetime: 90 })], 50],
];
for (const [name, packets, lifetime] of cases) {
  test(name, () => {
    const file = Buffer.concat(packets);
    const fingerprint = FINGERPRINT.toString("hex").toUpperCase();
    const expected = [{ fingerprint, expiresAtMs: (CREATED_AT + lifetime) * 1000 }];
    assert.deepEqual(readSigningKeys(file), expected);
    assert.deepEqual(readSigningKeys(Buffer.from(rearmour(file))), expected);
  });
}

const unreadable = [
  ["a web page", Buffer.from("<html>Not found</html>")],
  ["a file that also has a key of another version", Buffer.concat([KEY, packet(6, keyBody(6))])],
  ["a key that is cut short", KEY.subarray(0, 4)],
];
for (const [name, file] of unreadable) {
  test(`no key is found in ${name}`, () => assert.deepEqual(readSigningKeys(file), []));
}

test("rearmouring drops the packets that were not looked at", () => {
  const secretKey = packet(5, keyBody(4));
  assert.equal(rearmour(Buffer.concat([KEY, secretKey])), rearmour(KEY));
});
