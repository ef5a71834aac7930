// node dist/test/kubernetes/main.js up|down DIR: a lab that lasts, for trials by hand.
import { spawn } from "node:child_process";
import { existsSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { stringify } from "yaml";
import { eventually } from "../support/basics.js";
import { documents } from "../support/manifests.js";
import { CLI } from "../support/oakum.js";
import { kubernetesPrograms, VERSIONS } from "./binaries.js";
import { KubernetesLab } from "./lab.js";

const [verb, given] = process.argv.slice(2);
if (!["up", "down"].includes(verb) || !given) {
  console.error("usage: main.js up|down DIR\n`up` on a running lab restarts its services, and keeps its hosts.");
  process.exit(2);
}
const path = (name) => join(resolve(given), name);
const lab = new KubernetesLab(path("data"));

async function stopServer() {
  if (!existsSync(path("pid"))) return;
  const pid = Number(readFileSync(path("pid"), "utf8"));
  // The number may be another process's by now.
  const isRunning = () =>
    existsSync(`/proc/${pid}`) && readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(lab.dataDir);
  if (isRunning()) process.kill(pid);
  await eventually(() => {
    if (isRunning()) throw new Error(`oakum, process ${pid}, does not end`);
  }, 60_000);
}

async function up() {
  await lab.prepare();
  const log = openSync(path("oakum.log"), "w");
  const server = spawn(process.execPath, [CLI, "up", "--data-dir", lab.dataDir, "--listen", "127.0.0.1:0"], {
    ...{ detached: true, stdio: ["ignore", log, log] },
    env: { OAKUM_LOG_LEVEL: "debug", ...process.env, ...lab.env },
  });
  server.unref();
  writeFileSync(path("pid"), String(server.pid));
  const output = () => readFileSync(path("oakum.log"), "utf8");
  await eventually(() => {
    if (!output().includes("oakum is ready") && server.exitCode === null) throw new Error(output());
  }, 300_000);
  if (server.exitCode !== null) throw new Error(output());
  await lab.converge(documents(lab.project(), lab.provider()), "15m");
  const manifest = lab.manifest({ workers: 1 }).split("\n---\n");
  if (!existsSync(path("cluster.yaml")))
    writeFileSync(path("cluster.yaml"), manifest.map((text) => stringify(JSON.parse(text))).join("---\n"));
  console.log(`export OAKUM_CONFIG=${lab.config}
alias oakum='node ${CLI}' kubectl=${await kubernetesPrograms(VERSIONS.at(-1))}/kubectl
# oakum apply --wait -f ${path("cluster.yaml")}
# oakum local exec MACHINE --data-dir ${lab.dataDir} -- journalctl -u kubelet`);
}

async function down() {
  if (!existsSync(path("data.lab.json"))) throw new Error(`${given} holds no lab`);
  await (await lab.prepare()).stop();
  for (const name of ["data", "data.lab.json", "pid", "oakum.log", "cluster.yaml"])
    rmSync(path(name), { recursive: true, force: true, maxRetries: 10 });
}

await stopServer();
await { up, down }[verb]();
