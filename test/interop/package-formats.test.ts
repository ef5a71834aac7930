// Compares the agent's readers of package versions and of signing keys with dpkg and gpg.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { findProgram, tryRun } from "../../libs/base/programs.js";
import { compareVersions } from "../../services/node-agent/agent/drivers/host/package-versions.js";
import { readSigningKeys } from "../../services/node-agent/agent/drivers/packages/signing-keys.js";
import { Signer } from "../support/repository.js";
import { unless } from "../support/skip.js";
import { installProgram } from "../support/tools.js";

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

/** Checks a signer's key against gpg's listing. `record` is the line of that listing which has the expiry. */
async function assertReadAsGpgDoes(signer, record) {
  const listing = await signer.gpg(["--with-colons", "--list-keys"]);
  const [, expiresAt] = new RegExp(`^${record}:(?:[^:]*:){5}(\\d*)`, "m").exec(listing);
  const expected = [{ fingerprint: signer.fingerprint, expiresAtMs: expiresAt * 1000 || Number.POSITIVE_INFINITY }];

  const armoured = await signer.publicKey();
  const binary = Buffer.from(/\n\n([^=]*=*)\n=/.exec(armoured)[1], "base64");
  assert.deepEqual(readSigningKeys(Buffer.from(armoured.replaceAll("\n", "\r\n"))), expected);
  assert.deepEqual(readSigningKeys(binary), expected);

  // A file that is cut short anywhere must neither throw nor yield a second key.
  for (let length = 0; length < binary.length; length++)
    assert.ok(readSigningKeys(binary.subarray(0, length)).length <= 1);
}

const withGpg = unless(await installProgram("gpg", "gnupg"));

test("an RSA key that never expires is read as gpg reads it", withGpg, async () => {
  await assertReadAsGpgDoes(await new Signer().make("never", "rsa2048"), "pub");
});

test("a key is read as gpg reads it, before and after it is extended", withGpg, async () => {
  const signer = await new Signer().make("5d");
  await assertReadAsGpgDoes(signer, "pub");
  await signer.extend("1y");
  await assertReadAsGpgDoes(signer, "pub");
});

test("a key that signs only through a subkey expires when gpg says that the subkey does", withGpg, async () => {
  const signer = await new Signer().make("never", "ed25519", "cert");
  await signer.gpg(["--quick-add-key", signer.fingerprint, "ed25519", "sign", "3d"]);
  await assertReadAsGpgDoes(signer, "sub");
});
