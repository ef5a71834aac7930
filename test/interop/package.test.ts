// Tests the tarball of `npm pack`, by installing it in a project outside the checkout.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { packageFile } from "../../libs/base/package-files.js";
import { run, tryRun } from "../../libs/base/programs.js";
import { Oakum } from "../support/oakum.js";
import { python } from "../support/providers.js";
import { scratch } from "../support/scratch.js";
import { unless } from "../support/skip.js";

const interpreter = await python();
const oakum = new Oakum();
const project = scratch();
const examples = join(project, "node_modules/oakum/examples/clients");
const expectedOutput = readFileSync(packageFile("examples/clients/output.txt"), "utf8");
const inProject = { cwd: project, env: { OAKUM_CONFIG: oakum.config, TMPDIR: scratch() }, timeoutMs: 600_000 };

const STRICT_COMPILER_OPTIONS = {
  module: "NodeNext",
  target: "ES2022",
  lib: ["ES2022"],
  skipDefaultLibCheck: true,
  types: ["node"],
  strict: true,
  exactOptionalPropertyTypes: true,
  noUncheckedIndexedAccess: true,
  verbatimModuleSyntax: true,
  skipLibCheck: false,
};

/** This source compiles only if the types are precise. If they were `any`, the expected errors would be missing. */
const TYPE_ERRORS_SOURCE = `
import type { Client, OakumError } from "oakum";
import { type Machine, Outcome } from "oakum/messages";

export async function mistakes(client: Client, error: OakumError): Promise<void> {
  const machines: Machine[] = (await client.provisioner.listMachines()).items;
  const created: boolean = (await client.system.apply()).results[0]?.outcome === Outcome.CREATED;
  // @ts-expect-error
  await client.topology.getCluster({ nmae: "shop" });
  // @ts-expect-error
  await client.system.apply({ resources: [{ kind: { $case: "cluster", value: { spec: { class: 1 } } } }] });
  // @ts-expect-error
  (await client.nodeAgent.getHost()).status?.absent;
  // @ts-expect-error
  for await (const { changed } of client.topology.watchClusters()) changed[0]?.spec?.absent;
  // @ts-expect-error
  for await (const lives of client.provisioner.watchMachineLives()) lives.snapshot;
  // @ts-expect-error
  error.code === "NOTFOUND";
}
`;

async function install() {
  await run(["npm", "pack", "--pack-destination", project], { cwd: packageFile(".") });
  const [tarball] = readdirSync(project);

  const { devDependencies } = JSON.parse(readFileSync(packageFile("package.json"), "utf8"));
  const dependencies = { oakum: `file:${tarball}`, "@types/node": devDependencies["@types/node"] };
  writeFileSync(join(project, "package.json"), JSON.stringify({ name: "consumer", private: true, dependencies }));
  // The lock file selects versions that are in npm's cache. test/real/installed.test.ts installs the newest ones.
  cpSync(packageFile("package-lock.json"), join(project, "package-lock.json"));
  await run(["npm", "install", "--prefer-offline", "--no-audit", "--no-fund"], inProject);
}

before(async () => {
  await oakum.up();
  await install();
});
after(() => oakum.server.stop());

test("the demo runs from the installed package, without the development tools", async () => {
  assert.ok(!readdirSync(join(project, "node_modules")).includes("esbuild"));
  const stdout = await run([join(project, "node_modules/.bin/oakum"), "demo", "--once", "--simulated"], inProject);
  assert.match(stdout, /^(shop-front-\w+ \(simulated\): .*\n){3}$/);
});

test("the installed dashboard serves its script, with Preact built in", async (t) => {
  const env = { ...process.env, ...inProject.env };
  const dashboard = spawn(join(project, "node_modules/.bin/oakum"), ["dashboard"], { cwd: project, env });
  t.after(() => dashboard.kill());

  const [url] = await once(dashboard.stdout, "data", { signal: AbortSignal.timeout(90_000) });
  const script = await (await fetch(new URL("main.js", String(url).trim()))).text();
  assert.match(script, /This file includes Preact.*new EventSource/s);
  assert.doesNotMatch(script, /^import /m);
});

test("the package exports its documented names, and no internal module", async () => {
  const script = `
    console.log(Object.keys(await import("oakum")).join());
    console.log((await import("oakum/messages")).ConditionStatus.TRUE);
    await import("oakum/dist/libs/rpc/client.js").catch(({ code }) => console.log(code));`;
  assert.equal(
    await run([process.execPath, "--input-type=module", "--eval", script], inProject),
    "OakumError,connect,isReady,parseManifest\n1\nERR_PACKAGE_PATH_NOT_EXPORTED\n",
  );
});

test("the TypeScript example compiles in a strict project, and runs", async (t) => {
  cpSync(join(examples, "typescript/main.mts"), join(project, "main.mts"));
  writeFileSync(join(project, "mistakes.mts"), TYPE_ERRORS_SOURCE);
  const [, documented] = /^```ts\n(.*?)^```/ms.exec(
    readFileSync(packageFile("docs/how-to/write-an-api-client.md"), "utf8"),
  );
  writeFileSync(join(project, "documented.mts"), `declare const yamlText: string;\n${documented}`);
  writeFileSync(join(project, "tsconfig.json"), JSON.stringify({ compilerOptions: STRICT_COMPILER_OPTIONS }));

  const compiled = await tryRun([process.execPath, packageFile("node_modules/typescript/bin/tsc")], inProject);
  assert.deepEqual(compiled, { code: 0, stdout: "", stderr: "" });
  t.after(() => oakum.deleteCluster("demo"));
  assert.equal(await run([process.execPath, "main.mjs"], inProject), expectedOutput);
});

test("the Python example runs on stubs from the shipped .proto files", unless(interpreter.obstacle), async () => {
  const options = { ...inProject, env: { PYTHON: interpreter.path, PYTHONPATH: "stubs" } };
  await run([join(examples, "python/generate.sh"), "stubs"], options);
  const main = join(examples, "python/main.py");
  assert.equal(await run([interpreter.path, main, oakum.server.address, oakum.dataDir], options), expectedOutput);
});
