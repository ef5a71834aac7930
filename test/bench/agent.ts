// The agent beside ansible-playbook, on real hosts and the same declarations.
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
const ROUNDS = 3;
const PASSES_IN_ROUND = 11;
const FIRST_RUNS = 3;
const numbered = (count, name) => Array.from({ length: count }, (_, index) => name(index));
const packages = numbered(20, (index) => `bench${index}`);
const services = packages.slice(0, 5);
const files = numbered(20, (index) => ({
  path: `/etc/bench/${index}.conf`,
  content: `setting = ${index}\n`.repeat(50),
}));
const values = { workers: 4, backends: numbered(25, (index) => ({ name: `app${index}`, port: 9000 + index })) };
const templates = numbered(20, (index) => ({
  path: `/etc/bench/${index}.rendered`,
  template: `# ${index}\nworkers {{ values.workers * 2 }}\n{% for b in values.backends %}\nserver {{ b.name | upper }}:{{ b.port }}\n{% endfor %}\n`,
}));
const ports = numbered(20, (index) => 8000 + index);
const keyed = (items, entry) => Object.fromEntries(items.map(entry));

/**
 * The playbook is as quick as plain Ansible gets, with a local connection, pipelining, no facts, and all packages in
 * one task.
 */
const playbookWith = (firstTasks) => [
  {
    hosts: "localhost",
    connection: "local",
    gather_facts: false,
    vars: { ansible_pipelining: true, ansible_python_interpreter: "/usr/bin/python3", values },
    tasks: [
      ...firstTasks,
      { copy: { dest: "{{ item.path }}", content: "{{ item.content }}", mode: "0644" }, loop: files },
      {
        template: { src: "/root/{{ item }}.j2", dest: "/etc/bench/{{ item }}.rendered", mode: "0644" },
        loop: [...templates.keys()],
      },
      { systemd: { name: "{{ item }}", state: "started", enabled: true }, loop: services },
      { iptables: { chain: "INPUT", protocol: "tcp", destination_port: "{{ item }}", jump: "ACCEPT" }, loop: ports },
    ],
  },
];

/** Runs a playbook, and resolves to how long that took. */
async function timePlay(host, firstTasks, recap) {
  await host.put("/root/play.yaml", JSON.stringify(playbookWith(firstTasks)));
  const startedAtMs = performance.now();
  assert.match(await host.sh("LC_ALL=C.UTF-8 ansible-playbook /root/play.yaml 2>&1 </dev/null | cat"), recap);
  return performance.now() - startedAtMs;
}

/** The first run also has to do what the agent does by itself: add the repository, and make the folder. */
async function timeFirstPlay(host, { url, suite, key }) {
  for (const [index, { template }] of templates.entries()) await host.put(`/root/${index}.j2`, template);
  const source = `deb [signed-by=/etc/apt/keyrings/bench.asc] ${url} ${suite} main\n`;
  const firstTasks = [
    { copy: { dest: "/etc/apt/keyrings/bench.asc", content: key, mode: "0644" } },
    { copy: { dest: "/etc/apt/sources.list.d/bench.list", content: source, mode: "0644" } },
    { apt: { name: packages, update_cache: true } },
    { file: { path: "/etc/bench", state: "directory" } },
  ];
  return timePlay(host, firstTasks, /ok=8 +changed=8/);
}

/**
 * The two sides take turns, because the machine's speed varies. The agent times a pass that it is asked for by SIGHUP,
 * from the signal to the end of both pipelines.
 */
async function timeIdleRuns(ansibleHost, host, pid) {
  const ansibleTimes = [];
  for (let round = 0; round < ROUNDS; round++) {
    ansibleTimes.push(await timePlay(ansibleHost, [{ apt: { name: packages } }], /ok=5 +changed=0/));
    for (let pass = 0; pass < PASSES_IN_ROUND; pass++) {
      process.kill(pid, "SIGHUP");
      await sleep(500);
    }
  }
  const lines = (await host.sh("journalctl -u oakum-agent -o cat | grep 'checked the whole host'")).split("\n");
  assert.equal(lines.length, ROUNDS * PASSES_IN_ROUND);
  return { ansibleRunMs: median(ansibleTimes), agentPassMs: median(lines.map((line) => JSON.parse(line).ms)) };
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

/** Resolves to the time from `oakum apply` until the host is Ready. Ansible has no trial, so the trial takes no time. */
async function timeConvergence(lab, host, repositories) {
  const spec = {
    selector: { matchLabels: { "oakum/host": host.name } },
    minReady: "0s",
    values,
    repositories,
    packages: keyed(packages, (name) => [name, {}]),
    files: keyed([...files, ...templates], ({ path, ...file }) => [path, file]),
    services: keyed(services, (name) => [name, {}]),
    firewall: { allow: keyed(ports, (port) => [`port${port}`, { ports: [port] }]) },
  };
  const startedAtMs = performance.now();
  await lab.convergeProfile(spec, host.name);
  return performance.now() - startedAtMs;
}

/** Each side gets blank hosts of its own, and they take turns. */
async function measureFirstRuns(lab, hosts) {
  const theirs = hosts.slice(0, FIRST_RUNS);
  const ours = hosts.slice(FIRST_RUNS);
  for (const host of theirs) await host.install("ansible-core", "python3-apt", "iptables");
  // Neither side should spend its time on the lists of Debian's own repository.
  for (const host of hosts) await host.sh(": > /etc/apt/sources.list; apt-get update -qq");

  const repository = new Repository(await new Signer().make());
  for (const name of packages) await repository.add(name, "1.0-1", { files: serviceFiles(name) });
  const repositories = await repository.publish(hosts);

  const ansibleTimes = [];
  const ownTimes = [];
  for (const [round, host] of theirs.entries()) {
    ansibleTimes.push(await timeFirstPlay(host, Object.values(repositories)[0]));
    ownTimes.push(await timeConvergence(lab, ours[round], repositories));
    const digestsOn = (each) => each.sh("cd /etc/bench; sha256sum *");
    assert.equal(await digestsOn(ours[round]), await digestsOn(host), "both sides write the same files");
  }
  console.error(`First runs: Ansible ${ansibleTimes.map(Math.round)} ms, oakum ${ownTimes.map(Math.round)} ms`);

  const ansibleMs = median(ansibleTimes);
  const ownMs = median(ownTimes);
  return [
    result("converge-ratio", ansibleMs / ownMs, "x", `Ansible: ${Math.round(ansibleMs)} ms`),
    result("converge-ms", ownMs, "ms"),
  ];
}

/** Ansible's runs are timed on a host that it has converged, and the agent's passes on one that the agent has. */
async function measure(lab, ansibleHost, host) {
  const ansibleVersion = /core ([\d.]+)/.exec(
    await ansibleHost.sh("LC_ALL=C.UTF-8 ansible-playbook --version 2>&1 </dev/null | cat"),
  )[1];
  console.error("Timing runs that change nothing");
  const pid = await agentPid(host);
  const { ansibleRunMs, agentPassMs } = await timeIdleRuns(ansibleHost, host, pid);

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
  const hosts = await lab.start(2 * FIRST_RUNS);
  try {
    console.error("Timing first runs on blank hosts");
    const firstRuns = await measureFirstRuns(lab, hosts);
    return [...(await measure(lab, hosts[0], hosts.at(-1))), ...firstRuns];
  } finally {
    await lab.stop();
  }
}
