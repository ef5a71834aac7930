import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { parseAllDocuments, stringify } from "yaml";
import { edited } from "../../../test/support/edit-text.js";
import { example } from "../../../test/support/example-manifest.js";
import { formatDuration, formatSize, parseDurationMs, parseSize } from "../../api/units.js";
import { printResource } from "../manifest/print.js";
import { InvalidManifestError } from "../manifest/source.js";
import { readManifest } from "./read-manifest.js";

const read = async (content, partial = false) =>
  (await readManifest([{ file: "m.yaml", bytes: Buffer.from(content) }], { partial })).entries.map(printResource);
const problems = (content) =>
  read(content).then(
    () => assert.fail("it was accepted"),
    (error) => (error instanceof InvalidManifestError ? error.message.split("\n") : Promise.reject(error)),
  );
const resource = (kind, spec, name = "x") =>
  `apiVersion: oakum/v1\nkind: ${kind}\nmetadata: {name: ${name}}\nspec:\n  ${spec}\n`;
const profile = (spec, name) => resource("HostProfile", spec, name);
const change = (from, to) => edited(example, from, to);
const documents = parseAllDocuments(example).map((document) => document.toJS());
const utf16 = (text) => Buffer.from(text, "utf16le");
const clean = await read(example);

const SAME_AS_CLEAN = {
  "empty documents and comments": `---\n# nothing\n---\n${change(/^---$/gm, "...\n---\n--- # next")}\n---\n`,
  "a byte-order mark": `\uFEFF${example}`,
  CRLF: change('"Managed by oakum\\n"', "|\n        Managed by oakum").replaceAll("\n", "\r\n"),
  "UTF-16 LE": utf16(`\uFEFF${example}`),
  "UTF-16 BE": utf16(`\uFEFF${example}`).swap16(),
  "JSON documents": documents.map((document) => JSON.stringify(document)).join("\n---\n"),
  "a JSON list with tabs": JSON.stringify(documents, null, "\t"),
  "its own JSON output": JSON.stringify({ items: clean }),
  "its own YAML output": stringify({ items: clean }),
  "anchors and merge keys": change("http: {ports: [80]}", "http: &http {ports: [80], protocol: tcp}").replace(
    "{ports: [9100],",
    "{<<: *http, ports: [9100],",
  ),
  "an alias": change(
    "name: shop\nspec:\n  class: web",
    "name: shop\nspec:\n  <<: [&a {class: web}, *a, {class: other}]",
  ),
  "enums in any case": change("absent", "ABSENT")
    .replace("running", "Running")
    .replace("local", "Local")
    .replace("plain", "PLAIN")
    .replace("[80]", "[80], protocol: TCP"),
  "one value for a list": change("[80]", "80").replace("[web]", "web").replace("- {name: front", "  {name: front"),
  "a bare key for an empty map": change("nginx-light: {}", "nginx-light:")
    .replace("nginx: {state: running}", "nginx:")
    .replace("name: shop", "name: shop\n  labels:"),
  "a mode as a number": change('"0644"', "0644"),
  "a mode with no zero": change('"0644"', "644"),
  "ports as text and as ranges": change("[80]", '["80"]').replace("[9100]", "[9100:9100]"),
  "a count as text": change("replicas: 3", 'replicas: "3"'),
  "a unit's full name": change("nginx: {state", "nginx.service: {state"),
};
for (const [form, content] of Object.entries(SAME_AS_CLEAN)) {
  test(`same as the clean file: ${form}`, async () => assert.deepEqual(await read(content), clean));
}

test("a number where text is expected stays as it was typed", async () => {
  const [{ spec }] = await read(
    profile(
      "{packages: {a: {version: 1.30}, b: {version: v2.10}}, files: {/f: {content: 0644}, /g: {content: 1e3}, /h: {content: no}}}",
    ),
  );
  assert.deepEqual(
    Object.values(spec.packages).map(({ version }) => version),
    ["1.30", "2.10"],
  );
  assert.deepEqual(
    Object.values(spec.files).map(({ content }) => content),
    ["0644", "1e3", "no"],
  );
});

test("ranges, durations and sizes each have one meaning", async () => {
  const [{ spec }] = await read(profile("firewall: {allow: {r: {ports: [80-90, 80:90, 22:25, '7']}}}"));
  assert.deepEqual(spec.firewall.allow.r.ports, ["80-90", "80-90", "22-25", 7]);
  for (const delay of ["90s", "1m30s", "1.5m"]) {
    assert.equal(
      (await read(resource("Provider", `{type: simulated, simulated: {startDelay: ${delay}}}`)))[0].spec.simulated
        .startDelay,
      "1m30s",
    );
  }
  for (const memory of ["2GiB", "2Gi", "2048Mi", "2147483648"]) {
    const [, , { spec: classSpec }] = await read(
      change("{provider: lab}", `{provider: lab, constraints: {memory: ${memory}}}`),
    );
    assert.equal(classSpec.workers.deployments[0].machine.constraints.memory, "2GiB");
  }
  assert.deepEqual(
    [parseDurationMs("1h30m"), parseDurationMs("90"), parseSize("2GB"), parseSize("2 gigs")],
    [5_400_000, undefined, 2e9, undefined],
  );
  fc.assert(
    fc.property(fc.maxSafeNat(), (n) => parseSize(formatSize(n)) === n && parseDurationMs(formatDuration(n)) === n),
    { seed: 1 },
  );
});

const laughs = Array.from({ length: 9 }, (_, i) => `a${i + 1}: &a${i + 1} [${Array(9).fill(`*a${i}`)}]`).join("\n");
const bigFile = (name, bytes) => profile(`files: {/f: {content: ${"x".repeat(bytes)}}}`, name);
const REFUSED = {
  "a misspelt field": [
    change("replicas", "replcias"),
    'm.yaml:49:38: spec.workers.deployments[0].replcias: unknown field; did you mean "replicas"?',
  ],
  "a misspelt required field": [
    change("provisioner:", "provisoner:"),
    'm.yaml:34:3: spec.provisoner: unknown field; did you mean "provisioner"?',
  ],
  "a misspelt kind": [
    change("kind: Provider", "kind: Provder"),
    'm.yaml:3:1: kind: "Provder" is unknown; did you mean "Provider"?',
  ],
  "a misspelt enum": [
    change("absent", "absnt"),
    /^m.yaml:17:21: spec.packages.telnet.state: "absnt" is not one of present, absent; did you mean "absent"/,
  ],
  "an unknown provider type": [change("local", "gce"), /^m.yaml:7:3: spec.type: "gce" is not one of local, simulated/],
  "a duplicate key": [
    change("    telnet:", "    telnet: {}\n    telnet:"),
    "m.yaml:18:5: spec.packages.telnet: duplicate key, first given on line 17; remove one",
  ],
  "a duplicate resource": [
    `${example}---\n${resource("Provider", "type: local", "lab")}`,
    /^m.yaml:53:12: metadata.name: Provider lab is declared twice/,
  ],
  "a dangling reference": [
    change("[web]", "[wbe]"),
    /^m.yaml:39:20: spec.workers.deployments\[0\].profiles\[0\]: no HostProfile named "wbe" .*did you mean "web"/,
  ],
  "a group of no class": [
    change("class: server", "class: sever"),
    /^m.yaml:49:23: .*has no deployment named "sever"; did you mean "server"/,
  ],
  "a missing Secret entry": [
    `${resource("Secret", "data: {key: v}")}---\n${profile("files: {/f: {secret: {name: x, key: kye}}}")}`,
    /Secret x has no entry "kye"/,
  ],
  "a count with no value": [
    change("replicas: 3", "replicas: "),
    /replicas: expected a whole number.*not an empty value/,
  ],
  "a negative count": [change("replicas: 3", "replicas: -1"), /"-1" is not a whole number/],
  "too many replicas": [change("replicas: 3", "replicas: 10001"), /one cluster is limited to 1,000 machines/],
  "a reversed range": [change("[80]", "[90-80]"), /runs backwards; write 80-90/],
  "port 0": [change("[80]", "[0]"), /ports run from 1 to 65535/],
  "port 65536": [change("[80]", "[65536]"), /ports run from 1 to 65535/],
  "an empty list of sources": [change("[80]", "[80], from: []"), /could mean none or all/],
  "a rule in a source": [change("[80]", '[80], from: ["1.1.1.1 } accept"]'), /is not an address or network/],
  "an option as a package": [change("telnet:", "--purge:"), /"--purge" is not a package name/],
  "a path that climbs": [change("/var/www", "/var/../www"), /has no \.\./],
  "a mode that is not octal": [change("0644", "0648"), /is not an octal mode/],
  "a reserved label": [change("name: shop", "name: shop\n  labels: {oakum/cluster: x}"), /are set by oakum/],
  "a kind that oakum derives": [resource("MachineSet", "{}"), /oakum makes each MachineSet itself/],
  "a custom tag": [change('"0644"', "!vault x"), /unknown tag|is not an octal mode/],
  "broken syntax": [change("[a, b, c]", "[a, b, c"), /^m.yaml:\d+:\d+: document: not valid YAML/],
  "another encoding": [
    Buffer.from(change("Managed", "Gér"), "latin1"),
    "m.yaml:20:18: document: this is not UTF-8 text; save the file as UTF-8",
  ],
  "over 16 MiB": [`${example}#${"x".repeat(16 * 1024 * 1024)}`, /one apply is limited to 16 MiB/],
  "a resource over 1 MiB": [bigFile("a", 1024 * 1024), /^m.yaml:1:1: document: one resource is limited to 1 MiB/],
  "a resource far over 1 MiB": [`${bigFile("a", 3 * 1024 * 1024)}`, /one resource is limited to 1 MiB/],
  "a resource of tiny values": [`spec: [${"1,".repeat(200_000)}]`, /limited to 400,000 words/],
  "one in a list": [`- spec: [${"1,".repeat(200_000)}]`, /^m.yaml:1:3: .*limited to 400,000 words/],
  "a long one under items": [`items:\n- spec: ${"x".repeat(3 * 1024 * 1024)}`, /^m.yaml:2:3: .*limited to 1 MiB/],
  "depth 65": [`${"[".repeat(65)}${"]".repeat(65)}`, /nesting is limited to a depth of 64/],
  "depth 100,000": ["[".repeat(100_000), /nesting is limited to a depth of 64/],
  "a billion laughs": [`a0: &a0 [lol]\n${laughs}`, /alias expansion is limited/],
  "an alias inside its own anchor": [profile("packages: &p {a: *p}"), /has no finished anchor/],
};
for (const [fault, [content, want]] of Object.entries(REFUSED)) {
  test(`refused, with nothing else blamed: ${fault}`, async () => {
    const lines = await problems(content);
    assert.ok(lines.length > 0);
    for (const line of lines) {
      if (typeof want === "string") assert.equal(line, want);
      else assert.match(line, want);
    }
  });
}

test("a no-break space that breaks the syntax is pointed out", async () => {
  const lines = await problems(change("kind: Provider", "kind:\u00a0Provider"));
  assert.ok(
    lines.includes("m.yaml:3:6: document: this is a no-break space; replace it with a plain one"),
    lines.join(),
  );
});

test("a byte-order mark in the middle of a file is pointed out", async () => {
  const lines = await problems(change(/^---$/gm, "\uFEFF---"));
  assert.ok(
    lines.includes("m.yaml:9:1: document: this is a byte-order mark in the middle of the file; remove it"),
    lines.join(),
  );
});

test("input at the limits is read", async () => {
  assert.equal((await read(bigFile("a", 1024 * 1024 - 100))).length, 1);
  assert.doesNotMatch((await problems(`${"[".repeat(64)}x${"]".repeat(64)}`)).join(), /depth/);
});

test("all problems come at once, in the order of the file", async () => {
  const lines = await problems(change("zones", "zone").replace("[80]", "[0]").replace("class: web", "class: nope"));
  assert.deepEqual(
    lines.map((line) => line.split(":")[1]),
    ["8", "26", "46"],
  );
});

test("a partial manifest may refer to what it does not declare", async () => {
  assert.equal((await read(resource("Cluster", "class: stored"), true)).length, 1);
});

test("neither output nor errors repeat a Secret's values", async () => {
  assert.doesNotMatch(JSON.stringify(await read(resource("Secret", "data: {key: hunter2}"))), /hunter2/);
  for (const spec of [
    "data: hunter2",
    "data: {key: [hunter2]}",
    "data:\n    key: |hunter2",
    'data: {key: "a" hunter2}',
    "data:\n    key: *hunter2",
    "data:\n    key: !hunter2 x",
  ]) {
    assert.doesNotMatch((await problems(resource("Secret", spec))).join(), /hunter2/, spec);
  }
});

test("a damaged manifest is either refused in the usual form or read as something that reads back the same", async () => {
  const damage = fc.record({
    at: fc.nat(example.length),
    cut: fc.nat(12),
    put: fc.constantFrom("", ":", "[", "{", "- ", "*a", "&a ", "\n", "\t", '"', "? ", "<<: ", "constructor", "~"),
  });
  const check = async (damages) => {
    const text = damages.reduce((all, { at, cut, put }) => all.slice(0, at) + put + all.slice(at + cut), example);
    const result = await read(text).catch((error) =>
      error instanceof InvalidManifestError ? error : Promise.reject(error),
    );
    if (result instanceof Error) {
      for (const line of result.message.split("\n")) assert.match(line, /^m\.yaml:[1-9]\d*:[1-9]\d*: .+: .+/);
    } else {
      assert.deepEqual(await read(JSON.stringify(result)), result);
    }
  };
  await fc.assert(fc.asyncProperty(fc.array(damage, { minLength: 1, maxLength: 3 }), check), { seed: 2, numRuns: 600 });
});
