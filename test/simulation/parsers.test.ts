// The parsers that oakum wrote, on damaged input. Manifests have their own such test beside their reader.
import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { UpdateScope } from "../../libs/api/index.js";
import { parseSelector } from "../../libs/api/labels.js";
import * as units from "../../libs/api/units.js";
import { formatAddress, parseAddress } from "../../libs/base/address.js";
import { UsageError } from "../../libs/base/errors.js";
import { isInNetwork, normalNetwork, parseNetwork, withoutPrefix } from "../../libs/base/networks.js";
import { parseSources } from "../../libs/debian/sources.js";
import * as kubernetes from "../../libs/model/kubernetes/versions.js";
import { formatJoinToken, parseJoinToken } from "../../libs/pki/join-token.js";
import * as packages from "../../services/node-agent/agent/drivers/host/package-versions.js";
import { parseUpgrades } from "../../services/node-agent/agent/drivers/packages/apt/apt.js";
import { parseInstalled } from "../../services/node-agent/agent/drivers/packages/apt/dpkg.js";
import { readSigningKeys } from "../../services/node-agent/agent/drivers/packages/signing-keys.js";
import { parseUnits } from "../../services/node-agent/agent/drivers/services/systemctl-show.js";
import { causeIn } from "../../services/node-agent/agent/kubernetes/kubeadm/kubeadm.js";
import { sampleSize } from "../support/sample-size.js";

const RUNS = { seed: 7, numRuns: sampleSize(500) };
const PIECES = [..."0019.-+:,=!/~[]% \t\n|amsdBi", "", "", "00", "9".repeat(17), "e9", "٣", "\0", "__proto__"];

/** An edit of a text: a position, how many characters to cut there, and what to put in their place. */
const damages = fc.tuple(fc.nat(), fc.nat(3), fc.constantFrom(...PIECES));

function applyDamage(text, [position, cutLength, inserted]) {
  const start = position % (text.length + 1);
  return text.slice(0, start) + inserted + text.slice(start + cutLength);
}

/** Draws one of the samples, with up to three damages. */
function damaged(...samples) {
  return fc
    .tuple(fc.constantFrom(...samples), fc.array(damages, { maxLength: 3 }))
    .map(([sample, edits]) => edits.reduce(applyDamage, sample));
}

function formatTerm({ key, value, negated }) {
  if (value === undefined) return negated ? `!${key}` : key;
  return negated ? `${key}!=${value}` : `${key}=${value}`;
}

const formatSelector = (terms) => terms.map(formatTerm).join();
const unlessProblem = (result) => (result.problem ? undefined : result);
function addressOrNothing(text) {
  try {
    return parseAddress(text);
  } catch (error) {
    assert.ok(error instanceof UsageError);
  }
}

for (const [what, parse, format, samples] of [
  ["duration", units.parseDurationMs, units.formatDuration, ["90s", "1h30m", "1.5d", "250ms", "0"]],
  ["size", units.parseSize, units.formatSize, ["2GiB", "1.5 G", "4096", "8Pi"]],
  ["number", units.parseNumber, String, ["0", "-1.5", "2e3"]],
  ["port range", units.parsePortRange, units.formatPortRange, ["80", "80-90", "80 : 90"]],
  ["selector", (text) => unlessProblem(parseSelector(text)), formatSelector, ["a=b", "a.b/c != d, !e,f==", "k"]],
  ["address", addressOrNothing, formatAddress, ["a.example:7443", "[2001:db8::1]:1", ":80", "192.0.2.1:65535"]],
  ["network", normalNetwork, String, ["10.1.2.3/8", "2001:db8::1/64", "::ffff:1.2.3.4/120", "0.0.0.0/0"]],
  ["join token", parseJoinToken, formatJoinToken, [`oakum1.p.id.${"s".repeat(24)}.${"0".repeat(64)}`]],
]) {
  test(`a damaged ${what} is refused, or reads back the same once it is written`, () => {
    const outcomes = new Set();
    const check = (text) => {
      const value = parse(text);
      outcomes.add(value === undefined);
      // Adding zero makes one value of -0 and 0.
      if (value !== undefined) assert.deepEqual(parse(format(value)), typeof value === "number" ? value + 0 : value);
    };
    fc.assert(fc.property(damaged(...samples), check), RUNS);
    assert.equal(outcomes.size, 2);
  });
}

test("a network holds the address that it was written with", () => {
  const check = (text) => parseNetwork(text) === undefined || isInNetwork(normalNetwork(text), withoutPrefix(text));
  fc.assert(fc.property(damaged("10.1.2.3/8", "2001:db8::1/64", "::ffff:1.2.3.4/120"), check), RUNS);
});

for (const [what, compare, versions] of [
  [
    "Kubernetes",
    kubernetes.compareVersions,
    damaged("1.33.4", "1.33.4-rc.1", "1.33.4-rc.1.2", "1.34.0-0").filter(
      (text) => kubernetes.isVersion(text) && !text.includes("+"),
    ),
  ],
  ["packages", packages.compareVersions, damaged("1:1.6.20~ds1-1+b1", "1.6.20", "2.0-0.1", "")],
]) {
  test(`versions of ${what} have a consistent order`, () => {
    const check = (three) => {
      const [a, b, c] = three.toSorted(compare);
      assert.ok(compare(a, b) <= 0 && compare(b, c) <= 0 && compare(a, c) <= 0);
      assert.equal(compare(a, c) + compare(c, a), 0);
      assert.equal(compare(a, a), 0);
    };
    fc.assert(fc.property(fc.tuple(versions, versions, versions), check), RUNS);
  });
}

const isText = (value) => typeof value === "string" && value !== "";
for (const [what, sample, isSound] of [
  [
    "dpkg-query",
    "a\tii \t1.0\nb\thiR\t2:1\nc\trc \t1\n",
    (text) => [...parseInstalled(text)].every(([name, { version }]) => isText(name) && isText(version)),
  ],
  [
    "apt list",
    "a/stable-security 2 amd64 [upgradable from: 1]\na/now 1 amd64\n\nb/stable 1:3 all [upgradable from: 1:2]\n",
    (text) =>
      parseUpgrades(text, UpdateScope.ALL, "amd64").every(({ name, version }) =>
        /^\S+ \S+$/.test(`${name} ${version}`),
      ),
  ],
  [
    "apt-get indextargets",
    "Debian|main|file:/a|bookworm\nDebian|main|file:/b/|bookworm-updates\n",
    (text) => parseSources(text).every(({ url }) => url.endsWith("/")),
  ],
  [
    "systemctl show",
    "ActiveState=active\nMainPID=7\nInvocationID=1\n\nUnitFileState=masked\n",
    (text) => parseUnits(text).every(({ run }) => !run || Number.isSafeInteger(run.pid)),
  ],
  [
    "kubeadm",
    "[join] a\nerror: token abcdef.0123456789abcdef\n",
    (text) => !/\b[a-z0-9]{6}\.[a-z0-9]{16}\b/.test(causeIn(text)),
  ],
]) {
  test(`damaged output of ${what} gives nothing malformed`, () => {
    fc.assert(fc.property(damaged(sample), isSound), RUNS);
  });
}

test("random packets that are read as a signing key give only well-formed keys", () => {
  const packet = fc.tuple(
    fc.constantFrom(0xc6, 0xc2, 0xce, 0x98, 0x89, 0x9b),
    fc.nat(24),
    fc.constantFrom(0x10, 0x18, 0),
    fc.uint8Array({ maxLength: 24, max: 9 }),
  );
  const file = fc
    .array(packet)
    .map((all) => Buffer.concat(all.map(([tag, length, type, rest]) => Buffer.of(tag, length, 4, type, ...rest))));
  const check = (bytes) =>
    readSigningKeys(bytes).every(({ fingerprint, expiresAtMs }) => fingerprint.length === 40 && expiresAtMs >= 0);
  fc.assert(fc.property(file, check), RUNS);
});
