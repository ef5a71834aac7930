// The readers of other programs' formats, each beside the program itself.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { findProgram, tryRun } from "../../../../../libs/base/programs.js";
import { unless } from "../../../../../test/support/basics.js";
import { Signer } from "../../../../../test/support/repository.js";
import { installProgram } from "../../../../../test/support/tools.js";
import { compareVersions } from "../host/package-versions.js";
import { readSigningKeys } from "./signing-keys.js";

test(
  "versions are ordered as dpkg orders them",
  unless(findProgram("dpkg") ? undefined : "there is no dpkg"),
  async () => {
    const versions = fc.stringMatching(/^([01]:)?[012][01a~.+]{0,4}(-[01~a]{1,2})?$/);
    for (const [a, b] of fc.sample(fc.tuple(versions, versions), { seed: 1, numRuns: 300 })) {
      const relation = ["lt", "eq", "gt"][compareVersions(a, b) + 1];
      assert.equal((await tryRun(["dpkg", "--compare-versions", a, relation, b])).code, 0, `${a} ${relation} ${b}`);
    }
  },
);

test("a key's fingerprint and end are those that gpg shows", unless(await installProgram("gpg", "gnupg")), async () => {
  const check = async (signer, record) => {
    const ends = new RegExp(`^${record}:(?:[^:]*:){5}(\\d*)`, "m").exec(
      await signer.gpg(["--with-colons", "--list-keys"]),
    )[1];
    const armoured = await signer.publicKey();
    const binary = Buffer.from(/\n\n([^=]*=*)\n=/.exec(armoured)[1], "base64");
    const expected = [{ fingerprint: signer.fingerprint, expiresAtMs: ends * 1000 || Number.POSITIVE_INFINITY }];
    for (const form of [Buffer.from(armoured.replaceAll("\n", "\r\n")), binary])
      assert.deepEqual(readSigningKeys(form), expected);
    for (let length = 0; length < binary.length; length++)
      assert.ok(readSigningKeys(binary.subarray(0, length)).length <= 1);
  };
  await check(await new Signer().make("never", "rsa2048"), "pub");
  const extended = await new Signer().make("5d");
  await check(extended, "pub");
  await extended.extend("1y");
  await check(extended, "pub");
  const withSubkey = await new Signer().make("never", "ed25519", "cert");
  await withSubkey.gpg(["--quick-add-key", withSubkey.fingerprint, "ed25519", "sign", "3d"]);
  await check(withSubkey, "sub");
});
