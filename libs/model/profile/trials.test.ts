// Tests how a profile's probes, trial times, file modes and selectors are read.
import assert from "node:assert/strict";
import { test } from "node:test";
import { toDuration } from "../../api/units.js";
import { readManifest } from "../admission/read-manifest.js";
import { mergeDeclared } from "../kinds/host-profile/merge.js";
import { defaultTrialTimes, longestTrialTimes } from "./trial-times.js";

async function readSpec(spec) {
  const text = `{apiVersion: oakum/v1, kind: HostProfile, metadata: {name: p}, spec: ${spec}}`;
  const { entries } = await readManifest([{ file: "f", bytes: Buffer.from(text) }], { partial: true });
  return entries[0].resource.spec;
}

const refusals = [
  ["{probes: {a: {}}}", /exactly one of http, tcp and run/],
  ["{probes: {a: {tcp: {port: 1}, run: [x]}}}", /exactly one of/],
  ["{probes: {a: {http: {path: /}}}}", /http.port: is required/],
  ["{probes: {a: {tcp: {port: 70000}}}}", /from 1 to 65535/],
  ["{probes: {a: {http: {port: 80, path: health}}}}", /is not a path/],
  ['{probes: {a: {http: {port: 80, host: "a\\r\\nb"}}}}', /is not a site's name/],
  ["{probes: {a: {tcp: {port: 80, address: db}}}}", /is not an IP address/],
  ["{probes: {a: {run: pg_isready -q}}}", /no shell is used/],
  ["{probes: {a: {run: [x], timeout: 2m}}}", /at most 1m/],
  ["{startupTimeout: 0}", /from 1s to 1d/],
  ["{selector: {matchLabels: }}", /a blank selector could mean none or all/],
  ["{selector: }", /a blank selector/],
  ["{firewall: {allow: {a: {ports: 1, fromSelector: {matchLabels: }}}}}", /a blank selector/],
];

for (const [spec, message] of refusals) test(`refuses ${spec}`, () => assert.rejects(readSpec(spec), message));

test("an explicit {} selects every host, and is stored as an empty matchLabels", async () => {
  for (const spec of ["{selector: {}}", "{selector: {matchLabels: {}}}"]) {
    assert.deepEqual((await readSpec(spec)).selector, { matchLabels: {} });
  }
});

test("a file has no default mode unless its content comes from a Secret", async () => {
  const { files } = await readSpec("{files: {/a: {content: x}, /b: {secret: {name: s, key: k}}}}");
  assert.deepEqual([files["/a"].mode, files["/b"].mode], ["", "0600"]);
});

test("a file with no mode merges with one that has a mode, and two different modes conflict", async () => {
  const mergeModes = async (...modes) => {
    const specs = await Promise.all(modes.map((mode) => readSpec(`{files: {/a: {content: x, mode: "${mode}"}}}`)));
    return mergeDeclared(specs.map((spec, index) => ({ owner: String(index), spec })));
  };
  const { state, conflicts } = await mergeModes("", "0644", "");
  assert.deepEqual([state.files["/a"].mode, conflicts], ["0644", []]);
  assert.equal((await mergeModes("0600", "0644")).conflicts.length, 1);
});

test("minReady defaults to ten seconds, and OAKUM_MIN_READY is refused without a unit", (t) => {
  t.after(() => delete process.env.OAKUM_MIN_READY);
  delete process.env.OAKUM_MIN_READY;
  assert.equal(defaultTrialTimes().minReadyMs, 10_000);
  process.env.OAKUM_MIN_READY = "30";
  assert.throws(defaultTrialTimes, /write a duration/);
});

test("the longest declared times count, even if they are shorter than the defaults", () => {
  const declared = [{ minReady: toDuration(2_000) }, {}, { minReady: toDuration(0) }];
  assert.deepEqual(longestTrialTimes(declared, { minReadyMs: 10_000, startupTimeoutMs: 30_000 }), {
    minReady: toDuration(2_000),
    startupTimeout: toDuration(30_000),
  });
});
