// The agent beside ansible-playbook, on one real host and the same declarations.
import assert from "node:assert/strict";
import { appendFileSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { getOne } from "../../cli/client/resources.js";
import { isReady } from "../../libs/api/conditions.js";
import { kinds } from "../../libs/api/kinds.js";
import { eventually } from "../support/eventually.js";
import { hostScratch } from "../support/hosts.js";
import { Lab } from "../support/lab.js";
import { Repository, Signer, serviceFiles } from "../support/repository.js";
import { installForRealHosts, installProgram } from "../support/tools.js";
import { median, residentKb, result } from "./measures.js";

const IDLE_S = 180;
const AGENT_PASSES = 31;
const numbered = (count, name) => Array.from({ length: count }, (_, index) => name(index));
const packages = numbered(20, (index) => `bench${index}`);
const services = packages.slice(0, 5);
const files = numbered(20, (index) => ({
  path: `/etc/bench/${index}.conf`,
  content: `setting = ${index}\n`.repeat(50),
}));
const ports = numbered(20, (index) => 8000 + index);
const keyed = (items, entry) => Object.fromEntries(items.map(entry));

/**
 * The playbook is as quick as plain Ansible gets, with a local connection, pipelining, no facts, and all packages in
 * one task.
 */
const PLAYBOOK = [
  {
    hosts: "localhost",
    connection: "local",
    gather_facts: false,
    vars: { ansible_pipelining: true, ansible_python_interpreter: "/usr/bin/python3" },
    tasks: [
      { apt: { name: packages } },
      { copy: { dest: "{{ item.path }}", content: "{{ item.content }}", mode: "0644" }, loop: files },
      { systemd: { name: "{{ item }}", state: "started", enabled: true }, loop: services },
      { iptables: { chain: "INPUT", protocol: "tcp", destination_port: "{{ item }}", jump: "ACCEPT" }, loop: ports },
    ],
  },
];

async function timeAnsible(host) {
  await host.put("/root/play.yaml", JSON.stringify(PLAYBOOK));
  const play = () => host.sh("LC_ALL=C.UTF-8 ansible-playbook /root/play.yaml 2>&1 </dev/null | cat");
  await play();
  const times = [];
  for (let round = 0; round < 3; round++) {
    const startedAtMs = performance.now();
    assert.match(await play(), /ok=4 +changed=0/);
    times.push(performance.now() - startedAtMs);
  }
  return median(times);
}

/** The agent times a pass that it is asked for by SIGHUP, from the signal to the end of both pipelines. */
async function timeAgentPass(host, pid) {
  for (let round = 0; round < AGENT_PASSES; round++) {
    process.kill(pid, "SIGHUP");
    await sleep(500);
  }
  const lines = (await host.sh("journalctl -u oakum-agent -o cat | grep 'checked the whole host'")).split("\n");
  assert.equal(lines.length, AGENT_PASSES);
  return median(lines.map((line) => JSON.parse(line).ms));
}

/** Resolves to the longest of four times from the end of an edit to the start of its repair. */
async function timeDriftDetection(drift, repairBegan) {
  const times = [];
  for (let round = 0; round < 4; round++) {
    await drift(round);
    const driftedAtMs = performance.now();
    while (!(await repairBegan(round))) await sleep(5);
    times.push(performance.now() - driftedAtMs);
    await sleep(5_000);
  }
  return Math.max(...times);
}

/** Resolves to the agent's process id on this machine. It is the child of the host's init that runs the launcher. */
async function agentPid(host) {
  const init = await host.init();
  const children = readFileSync(`/proc/${init}/task/${init}/children`, "utf8").trim().split(" ");
  return Number(children.find((pid) => readFileSync(`/proc/${pid}/cmdline`, "utf8").includes("launch.cjs")));
}

/**
 * Returns the processor time of the agent and of the programs that it has run. The kernel counts hundredths of a
 * second.
 */
function cpuSeconds(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");
  return fields.slice(11, 15).reduce((sum, ticks) => sum + Number(ticks), 0) / 100;
}

async function applyDeclarations(lab, host) {
  const repository = new Repository(await new Signer().make());
  for (const name of packages) await repository.add(name, "1.0-1", { files: serviceFiles(name) });
  await lab.convergeProfile({
    repositories: await repository.publish([host]),
    packages: keyed(packages, (name) => [name, {}]),
    files: keyed(files, ({ path, content }) => [path, { content }]),
    services: keyed(services, (name) => [name, {}]),
    firewall: { allow: keyed(ports, (port) => [`port${port}`, { ports: [port] }]) },
  });
}

async function measure(lab, host) {
  await host.install("ansible-core", "python3-apt", "iptables");
  await applyDeclarations(lab, host);

  const ansibleVersion = /core ([\d.]+)/.exec(
    await host.sh("LC_ALL=C.UTF-8 ansible-playbook --version 2>&1 </dev/null | cat"),
  )[1];
  console.error("Timing Ansible, then the agent");
  const ansibleRunMs = await timeAnsible(host);
  const pid = await agentPid(host);
  const agentPassMs = await timeAgentPass(host, pid);

  const root = await host.outside("");
  const fileDriftMs = await timeDriftDetection(
    (round) => appendFileSync(root + files[round].path, "drift\n"),
    (round) => readFileSync(root + files[round].path, "utf8") === files[round].content,
  );
  // The agent reports that it is at work when it has planned the repair, and takes its first step.
  const packageDriftMs = await lab.withApi((api) =>
    timeDriftDetection(
      async (round) => {
        await lab.waitForState(host, /^Converged/);
        await host.run(["dpkg", "--remove", packages[10 + round]]);
      },
      async () => {
        await sleep(50);
        return !isReady(await getOne(api, kinds.host, "default", host.name));
      },
    ),
  );
  await eventually(() => lab.waitForState(host, /^Converged/));

  console.error(`Leaving the agent idle for ${IDLE_S} s`);
  const usedBefore = cpuSeconds(pid);
  await sleep(IDLE_S * 1_000);
  const rssMb = (residentKb(pid) * 1_024) / 1e6;
  const idleCpuPercent = (100 * (cpuSeconds(pid) - usedBefore)) / IDLE_S;

  return [
    result(
      "agent-pass-ratio",
      ansibleRunMs / agentPassMs,
      "x",
      `ansible-core ${ansibleVersion}: ${Math.round(ansibleRunMs)} ms`,
    ),
    result("agent-pass-ms", agentPassMs, "ms"),
    result("agent-rss-mb", rssMb, "MB"),
    result("agent-idle-cpu", idleCpuPercent, "%"),
    result("agent-file-drift-ms", fileDriftMs, "ms"),
    result("agent-package-drift-ms", packageDriftMs, "ms"),
  ];
}

export async function agentBench() {
  const obstacle = (await installForRealHosts(hostScratch())) ?? (await installProgram("gpg", "gnupg"));
  if (obstacle) throw new Error(`this benchmark needs a real host: ${obstacle}`);
  const lab = new Lab();
  const [host] = await lab.start(1);
  return measure(lab, host).finally(() => lab.stop());
}
