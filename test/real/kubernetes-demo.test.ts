// `oakum demo --kubernetes`, against the lab's packages and images.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { packageFile } from "../../libs/base/package-files.js";
import { tryRun } from "../../libs/base/programs.js";
import { ClusterAccess, withKubernetesLab } from "../kubernetes/lab.js";
import { runCli } from "../support/commands.js";
import { eventually } from "../support/eventually.js";
import { footprint, hostScratch } from "../support/hosts.js";
import { resource } from "../support/manifests.js";
import { Oakum } from "../support/oakum.js";

const needsLab = await withKubernetesLab();
const LAB_COMMAND = packageFile("dist/test/kubernetes/main.js");
const FINAL_OUTPUT = /^(demo-\S+ [\d.]+\n){2}demo is ready\nhttp:\/\/[\d.]+:30080\/ Hello from the pod hello-\S+\n$/;

test("with --once the demo ends with a page from a pod, and leaves nothing behind", needsLab, async () => {
  const before = await footprint();
  const TMPDIR = hostScratch();
  const { code, stdout, stderr } = await tryRun([process.execPath, LAB_COMMAND, "demo", "--once"], { env: { TMPDIR } });
  assert.equal(code, 0, stderr);
  assert.match(stdout, FINAL_OUTPUT);
  assert.doesNotMatch(stderr, /Failing/);
  assert.deepEqual(await footprint(), before);
  assert.deepEqual(readdirSync(TMPDIR), []);
});

test("the demo makes a cluster that kubectl reaches, and Ctrl-C removes it", needsLab, async (t) => {
  const before = await footprint();
  const oakum = new Oakum(join(hostScratch(), "data"));
  const demo = spawn(process.execPath, [LAB_COMMAND, "demo", "--data-dir", oakum.dataDir], { detached: true });
  t.after(() => demo.kill());
  const output = { stdout: "", stderr: "" };
  const exited = once(demo, "exit");
  for (const name of Object.keys(output)) demo[name].on("data", (text) => (output[name] += text));

  await eventually(() => assert.ok(/Hello/.test(output.stdout) || demo.exitCode !== null, output.stderr), 600_000);
  assert.match(output.stdout, FINAL_OUTPUT, output.stderr);

  const nodes = await new ClusterAccess(await oakum.stdout(["kubeconfig", "demo"])).kubectl(["get", "nodes"]);
  assert.equal(nodes.match(/ Ready .* v1\.34\.3/g).length, 2);

  process.kill(-demo.pid, "SIGINT");
  assert.equal((await exited)[0], 0, output.stderr);
  assert.deepEqual(await footprint(), before);
  assert.equal(existsSync(oakum.dataDir), false);
});

test("the demo uses its own class and cluster on a Provider that it is given", async () => {
  const input = resource("Provider", "demo", { type: "simulated" });
  const { code, stdout, stderr } = await runCli(["demo", "--kubernetes", "--once", "--with", "-"], { input });
  assert.equal(code, 0, stderr);
  assert.match(stdout, /^(demo-\S+ \(simulated\)\n){2}demo is ready\n$/);
});
