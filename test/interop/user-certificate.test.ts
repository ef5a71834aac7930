import assert from "node:assert/strict";
import { X509Certificate } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { run } from "../../libs/base/programs.js";
import { generateKey, publicKeyOf } from "../../libs/pki/keys.js";
import { signUserCertificate } from "../../services/node-agent/agent/kubernetes/steps/user-certificate.js";
import { scratch } from "../support/scratch.js";

for (const algorithm of [["rsa:2048"], ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"]]) {
  test(`openssl accepts a user's certificate from a CA with ${algorithm[0]}`, async () => {
    const cwd = scratch();
    const make = ["req", "-x509", "-nodes", "-subj", "/O=Zürich/CN=kubernetes", "-keyout", "key", "-out", "ca"];
    await run(["openssl", ...make, "-newkey", ...algorithm], { cwd });
    const certificate = readFileSync(join(cwd, "ca"), "utf8");
    const key = readFileSync(join(cwd, "key"), "utf8");
    const wanted = {
      user: `oakum:${"a".repeat(63)}`,
      group: "oakum:admins",
      publicKey: publicKeyOf(generateKey()),
      notBefore: new Date("2020-02-03T04:05:06Z"),
      notAfter: new Date("2051-01-02T03:04:05Z"),
    };
    const pem = signUserCertificate(wanted, { certificate, key });
    writeFileSync(join(cwd, "user"), pem);
    await run(["openssl", "verify", "-CAfile", "ca", "-purpose", "sslclient", "user"], { cwd });
    const { subject, validFrom, validTo, ca } = new X509Certificate(pem);
    assert.deepEqual(
      [subject, new Date(validFrom), new Date(validTo), ca],
      [`O=oakum:admins\nCN=${wanted.user}`, wanted.notBefore, wanted.notAfter, false],
    );
    assert.throws(() => signUserCertificate(wanted, { certificate, key: generateKey() }), /ca.key is not the key/);
  });
}
