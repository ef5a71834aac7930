// The JSON Schema of manifests, which `oakum schema` prints for editors.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { Ajv } from "ajv";
import { parse, parseAllDocuments } from "yaml";
import { packageFile } from "../../libs/base/package-files.js";
import { readManifest } from "../../libs/model/admission/read-manifest.js";
import { manifestSchema } from "../../libs/model/manifest/json-schema.js";
import { printResource } from "../../libs/model/manifest/print.js";
import { runCli } from "../support/commands.js";
import { edited } from "../support/edit-text.js";
import { example } from "../support/example-manifest.js";
import { resource } from "../support/manifests.js";

const EDITORS_KEYWORDS = ["doNotSuggest", "enumDescriptions", "patternErrorMessage"];
const fitsSchema = new Ajv({ keywords: EDITORS_KEYWORDS, allowUnionTypes: true, strictTypes: false }).compile(
  manifestSchema(),
);
const documentsIn = (text) => parseAllDocuments(text, { merge: true }).map((document) => document.toJS());
const read = (text) => readManifest([{ file: "test.yaml", bytes: Buffer.from(text) }], { partial: true });

test("oakum schema prints the schema, with the API's comments in the spelling of manifests", async () => {
  const printed = JSON.parse((await runCli(["schema"])).stdout);
  assert.deepEqual(printed, manifestSchema());
  const { description } = printed.definitions["oakum.topology.v1.Disruption"].properties.maxUnavailable;
  assert.match(description, /^The most hosts .* `maxUnavailable` of the cluster's groups/);
  for (const [name, { properties = {} }] of Object.entries(printed.definitions)) {
    const fields = Object.entries(properties).filter(([field]) => !["apiVersion", "kind", "metadata"].includes(field));
    for (const [field, schema] of fields) assert.ok(schema.description, `${name}.${field} has no description`);
  }
});

test("the examples fit the schema, as written and as oakum prints them", async () => {
  const files = readdirSync(packageFile("examples")).filter((name) => name.endsWith(".yaml"));
  assert.ok(files.length >= 4);
  for (const name of files) {
    const text = readFileSync(packageFile(`examples/${name}`), "utf8");
    const printed = (await read(text)).entries.map(printResource);
    for (const document of [...documentsIn(text), printed, { items: printed }, null])
      assert.ok(fitsSchema(document), `${name}: ${JSON.stringify(fitsSchema.errors)}`);
  }
});

test("the schema accepts and refuses the forms that oakum does", async () => {
  const machine = "machine: {provider: lab}";
  // Each row says whether the example is still valid after one replacement.
  const cases = [
    [true, "kind: Cluster\n", "kind: clusters\nstatus: {anything: 1}\n"],
    [true, "oakum/v1", "Oakum/V1"],
    [true, "state: absent", "state: ABSENT"],
    [true, "nginx-light: {}", "nginx-light:"],
    [true, '"0644"', "0644"],
    [true, "[a, b, c]", "a"],
    [true, "[80]", '[80, "81", 82-90, 91:95]'],
    [true, "fromCluster: true", "fromCluster: Yes"],
    [true, "replicas: 3", 'replicas: "3", minReady: 1h30m, drainTimeout: 0'],
    [true, machine, "machine: {provider: lab, constraints: {memory: 2gi}}"],
    [true, machine, "machine: {<<: {provider: lab}, constraints: {memory: 2147483648}}"],
    [false, "replicas", "replcas"],
    [false, "spec:", "sepc:"],
    [false, "  name: shop", "  name: shop\n  lables: {}"],
    [false, "  name: shop", "  labels: {}"],
    [false, "fromCluster", "from_cluster"],
    [false, "kind: Cluster\n", "kind: Host\n"],
    [false, "apiVersion: oakum/v1\n", ""],
    [false, "state: absent", "state: absnet"],
    [false, "replicas: 3", "replicas: -1"],
    [false, "replicas: 3", "replicas: "],
    [false, "replicas: 3", "minReady: 90"],
    [false, "[80]", "[http]"],
    [false, "[80]", "[80], from: []"],
    [false, "fromCluster: true", "fromCluster: maybe"],
    [false, machine, "machine: {provider: lab, constraints: {memory: 2 gigs}}"],
  ];
  for (const [accepted, from, to] of cases) {
    const text = edited(example, from, to);
    const byOakum = await read(text).then(Boolean, () => false);
    const bySchema = documentsIn(text).every((document) => fitsSchema(document));
    assert.deepEqual({ byOakum, bySchema }, { byOakum: accepted, bySchema: accepted }, to);
  }
});

test("the schema finds a misspelt field in a single resource, in a list, and in the output of get", () => {
  const misspelt = parse(resource("Secret", "a", { date: {} }));
  assert.deepEqual(
    [misspelt, [misspelt], { items: [misspelt] }].map((each) => fitsSchema(each)),
    [false, false, false],
  );
});
