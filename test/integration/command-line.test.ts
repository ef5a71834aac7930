// Completion with a real server and a real shell, and the schema for editors.
import assert from "node:assert/strict";
import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Ajv } from "ajv";
import { parse, parseAllDocuments } from "yaml";
import { complete } from "../../cli/commands/completion/candidates.js";
import { program } from "../../cli/oakum.js";
import { packageFile } from "../../libs/base/package-files.js";
import { findProgram, tryRun } from "../../libs/base/programs.js";
import { readManifest } from "../../libs/model/admission/read-manifest.js";
import { manifestSchema } from "../../libs/model/manifest/json-schema.js";
import { printResource } from "../../libs/model/manifest/print.js";
import { edited, eventually, example, scratch, simulatedExample, unless } from "../support/basics.js";
import { documents, resource } from "../support/manifests.js";
import { CLI, Oakum, runCli } from "../support/oakum.js";

async function offered(line) {
  const found = await complete(program, line);
  return typeof found === "string" ? found : found.map(({ word }) => word).join(" ");
}

test("completion asks the server for names, and is quiet without one", async (t) => {
  const oakum = await new Oakum().up([], { OAKUM_LOG_LEVEL: "warn" });
  t.after(() => oakum.server.stop());
  process.env.OAKUM_CONFIG = oakum.config;
  await oakum.ok(
    ["apply", "-f", "-"],
    documents(edited(simulatedExample, "replicas: 3", "replicas: 0"), resource("Project", "other", {})),
  );
  for (const [line, expected] of Object.entries({
    "oakum status ": "shop",
    "oakum status -p other ": "",
    "oakum status --project o": "other",
    "oakum get HostProfiles ": "web",
    "oakum provider pools ": "lab",
    "oakum scale shop ": "front",
    "oakum token create --profile ": "web",
  }))
    await eventually(async () => assert.equal(await offered(line), expected, line));
  await oakum.server.stop();
  const { code, stdout, stderr } = await oakum.run(["__complete", "--", "oakum status "]);
  assert.deepEqual([code, stdout, stderr], [0, "words\n", ""]);
});

const lacking = ["bash", "script"].find((name) => !findProgram(name));

test("Tab completes in a real bash", unless(lacking && `${lacking} is not installed`), async () => {
  const home = scratch();
  mkdirSync(join(home, "bin"));
  symlinkSync(CLI, join(home, "bin/oakum"));
  writeFileSync(join(home, "my fleet.yaml"), "");
  writeFileSync(join(home, "rc"), 'cd; PATH=~/bin:$PATH; eval "$(oakum completion bash)"');
  const typed = {
    "oakum mach\tret\t": "oakum machine retry",
    "oakum get hostp\t--output=j\t": "oakum get hostprofiles --output=json",
    "oakum apply -f my\t": "oakum apply -f my fleet.yaml",
  };
  // Ctrl-A goes to the start of the line, so that it is written down and not run.
  const keys = Object.keys(typed).map((line) => `${line}\x01echo >>lines \n`);
  writeFileSync(join(home, "keys"), `${keys.join("")}exit\n`);
  // `script` gives bash a terminal. Its input stays open until bash has ended.
  const session = "mkfifo input; exec 3<>input; cat keys >&3; script -qec 'bash --rcfile rc -i' /dev/null <&3";
  const { code, stdout } = await tryRun(["bash", "-c", `cd; ${session}`], {
    env: { HOME: home, TERM: "dumb", INPUTRC: "/dev/null", SHELL: findProgram("bash") },
    timeoutMs: 120_000,
  });
  assert.equal(code, 0, stdout);
  assert.deepEqual(readFileSync(join(home, "lines"), "utf8").trim().split("\n"), Object.values(typed), stdout);
});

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
  assert.match(description, /^Counts hosts .* `maxUnavailable` of the cluster's groups/);
  for (const [name, { properties = {} }] of Object.entries(printed.definitions))
    for (const [field, schema] of Object.entries(properties))
      assert.ok(schema.description || /^(apiVersion|kind|metadata)$/.test(field), `${name}.${field}`);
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
  const misspelt = parse(resource("Secret", "a", { date: {} }));
  assert.deepEqual(
    [misspelt, [misspelt], { items: [misspelt] }].map((each) => fitsSchema(each)),
    [false, false, false],
  );
});
