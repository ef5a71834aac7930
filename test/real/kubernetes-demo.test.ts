// The demo's own machines are virtual, so here the lab's Provider takes the place of its own.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ClusterAccess, KubernetesLab, withKubernetesLab } from "../kubernetes/lab.js";
import { eventually, scratch } from "../support/basics.js";
import { documents, resource } from "../support/manifests.js";
import { CLI, runCli } from "../support/oakum.js";

test("the demo makes a cluster that kubectl reaches, and Ctrl-C removes it", await withKubernetesLab(), async (t) => {
  const [lab, file] = [await new KubernetesLab().prepare(), join(scratch(), "lab.yaml")];
  t.after(() => lab.stop());
  const cluster = lab.manifest({ name: "demo", provider: "demo", workers: 1, version: "1.33.4" });
  writeFileSync(file, documents(lab.project(), resource("Provider", "demo", { type: "local" }), cluster));
  const args = ["demo", "--kubernetes", "--no-acceleration", "--with", file, "--data-dir", lab.dataDir];
  const demo = spawn(process.execPath, [CLI, ...args], { env: { ...process.env, ...lab.env } });
  t.after(() => demo.kill("SIGKILL"));
  const [output, exited] = [{ stdout: "", stderr: "" }, once(demo, "exit")];
  for (const name of Object.keys(output)) demo[name].on("data", (text) => (output[name] += text));
  await eventually(() => assert.ok(/ready/.test(output.stdout) || demo.exitCode !== null, output.stderr), 600_000);
  assert.match(output.stdout, /^(demo-\S+ [\d.]+\n){2}demo is ready\n$/, output.stderr);

  const nodes = await new ClusterAccess((await lab.ok(["kubeconfig", "demo"])).stdout).kubectl(["get", "nodes"]);
  assert.equal(nodes.match(/ Ready .* v1\.33\.4/g).length, 2);

  demo.kill("SIGINT");
  assert.equal((await exited)[0], 0, output.stderr);
  assert.ok(!existsSync(lab.dataDir) && !existsSync(`/sys/class/net/oakum${lab.prefix.split(".").slice(1).join("-")}`));
});

test("with --once it ends by itself, and uses its own class and cluster where none is given", async () => {
  const input = resource("Provider", "demo", { type: "simulated" });
  const { code, stdout, stderr } = await runCli(["demo", "--kubernetes", "--once", "--with", "-"], { input });
  assert.equal(code, 0, stderr);
  assert.match(stdout, /^(demo-\S+ \(simulated\)\n){2}demo is ready\n$/);
});
