// A fleet from apply to Ready, at rest, and through a restart of its hub. BENCH_MACHINES sets its size.
import assert from "node:assert/strict";
import { isReady } from "../../libs/api/conditions.js";
import { publicKinds } from "../../libs/api/kinds.js";
import { sleep, stopper } from "../../libs/base/waiting.js";
import { Cloud, clusterOf } from "../support/cloud.js";
import { documents, resourcesOf } from "../support/manifests.js";
import { freePort } from "../support/ports.js";
import { SERVICES, ThreeServices } from "../support/three-services.js";
import { ApiServer } from "./api-server.js";
import { secondsForHandshakes } from "./handshakes.js";
import { cpuSeconds, residentKb, result, runConcurrently, secondsFor } from "./measures.js";

const MACHINES = Number(process.env.BENCH_MACHINES ?? 10_000);
const PER_CLUSTER = 10;
const IDLE_S = 60;
/** Once a process has gone quiet, V8 spends a minute or so on shrinking its heap. */
const SETTLE_S = 120;

export class Fleet {
  oakum = new ThreeServices();
  // Looking for drift costs a real host's core and never reaches the hub. Here it would take a quarter of the machine.
  cloud = Object.assign(new Cloud(), { awaitsBoot: true, recheckMs: 3_600_000 });

  async start() {
    // The first scheduled backup is recorded five minutes after the start, and could be taken for a write at rest.
    process.env.OAKUM_BACKUP_EVERY = "0";
    await Promise.all([this.oakum.start(), this.cloud.start()]);
    await this.oakum.converge(this.cloud.manifest());
  }

  stop = () => this.oakum.stop().finally(() => this.cloud.stop());

  /**
   * Returns the processor time so far, as `[name, seconds]` for each service, for Postgres, and last for the agents.
   */
  cpuTimes() {
    const { servers, postgresPid } = this.oakum;
    const pids = SERVICES.map((name) => [name, servers[name].pid]);
    return [...pids, ["Postgres", postgresPid], ["agents", process.pid]].map(([name, pid]) => [name, cpuSeconds(pid)]);
  }

  /** Resolves to the seconds that passed, the cores that the services and Postgres used, and the revisions made. */
  async measure(what, work) {
    const before = this.cpuTimes();
    const revision = await this.oakum.revision();
    const seconds = await secondsFor(work);
    const spent = this.cpuTimes().map(([name, now], index) => [name, now - before[index][1]]);
    const revisions = (await this.oakum.revision()) - revision;
    const shares = spent.map(([name, cpu]) => `${name} ${cpu.toFixed(1)} s`).join(", ");
    console.error(`${what}: ${seconds.toFixed(1)} s, ${revisions} revisions; processor: ${shares}`);
    return { seconds, revisions, cores: spent.slice(0, -1).reduce((sum, [, cpu]) => sum + cpu, 0) / seconds };
  }

  /** Applies clusters with this many machines in all, and resolves to the seconds until all are Ready. */
  async bringUp(machines) {
    const names = Array.from({ length: machines / PER_CLUSTER }, (_, index) => `c${index}`);
    const resources = await resourcesOf(documents(...names.map((name) => clusterOf(name, PER_CLUSTER))));
    const { api } = this.oakum;
    const ready = new Set();
    const watching = stopper();
    const request = { kinds: ["Cluster"], watch: { project: "", labelSelector: "", resumeToken: "" } };
    const { seconds } = await this.measure(`${machines} machines to Ready`, async () => {
      await api.apply({ resources, matchGenerations: false });
      for await (const { changed } of api.watchResources(request, watching.signal)) {
        for (const {
          kind: { value: cluster },
        } of changed) {
          if (isReady(cluster)) ready.add(cluster.metadata.name);
          else ready.delete(cluster.metadata.name);
        }
        if (ready.size === names.length) break;
      }
    });
    assert.equal(this.cloud.instances.size, machines);
    return seconds;
  }

  async publicObjects() {
    const { sql } = this.oakum;
    const names = publicKinds.map(({ name }) => name);
    return Number((await sql`select count(*) from oakum.resources where kind = any(${names}::text[])`)[0].count);
  }

  /**
   * Restarts the hub, and times how long all agents take to return. The hub counts them, as a Host's status hides a
   * short absence.
   */
  async restartHub(machines) {
    const { oakum } = this;
    const port = await freePort();
    const connected = async () => {
      const page = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
      return Number(/^oakum_agents_connected\S* (\d+)/m.exec(page)?.[1] ?? 0);
    };
    await oakum.servers["node-agent"].stop("SIGKILL");
    Object.assign(oakum.env, {
      OTEL_METRICS_EXPORTER: "prometheus",
      OTEL_EXPORTER_PROMETHEUS_HOST: "127.0.0.1",
      OTEL_EXPORTER_PROMETHEUS_PORT: port,
    });

    // The time includes the hub's start, because agents begin to arrive before this process learns that it is ready.
    const revision = await oakum.revision();
    const seconds = await secondsFor(async () => {
      await oakum.serve("node-agent");
      while ((await connected().catch(() => 0)) < machines) await sleep(1_000);
    });
    const [{ count }] = await oakum.sql`select count(*) from oakum.events where reason = 'AgentSilent'`;
    const hub = `the hub's processor: ${cpuSeconds(oakum.servers["node-agent"].pid).toFixed(1)} s`;
    console.error(`all back: ${seconds.toFixed(1)} s, ${(await oakum.revision()) - revision} revisions; ${hub}`);
    return { seconds, judgedSilent: Number(count) };
  }
}

async function withFleet(work) {
  const fleet = new Fleet();
  try {
    await fleet.start();
    return await work(fleet);
  } finally {
    await fleet.stop();
  }
}

async function peerSecondsFor(objects) {
  const peer = new ApiServer();
  try {
    await peer.start();
    return await secondsFor(() =>
      runConcurrently(objects, 64, async (index) => {
        for (let write = 0; write <= 5; write++) await peer.put(`t${index}`, String(write).padEnd(1_000, " "));
      }),
    );
  } finally {
    await peer.stop();
  }
}

export async function fleetBench() {
  const [smallSeconds, objects] = await withFleet(async (fleet) => {
    const before = await fleet.publicObjects();
    return [await fleet.bringUp(MACHINES / 10), before + ((await fleet.publicObjects()) - before) * 10];
  });
  // The peers go first, as the large fleet's agents leave this process with a heap that would slow its writers.
  const bareSeconds = await secondsForHandshakes(MACHINES);
  const peerSeconds = await peerSecondsFor(objects);
  console.error(`bare handshakes: ${bareSeconds.toFixed(1)} s; the peer: ${peerSeconds.toFixed(1)} s`);

  const large = await withFleet(async (fleet) => {
    const hubKb = () => residentKb(fleet.oakum.servers["node-agent"].pid);
    const emptyKb = hubKb();
    const seconds = await fleet.bringUp(MACHINES);
    await sleep(SETTLE_S * 1_000);
    const idle = await fleet.measure("at rest", () => sleep(IDLE_S * 1_000));
    const kbPerAgent = (hubKb() - emptyKb) / MACHINES;
    assert.equal(await fleet.publicObjects(), objects);
    console.error(`the hub has grown by ${kbPerAgent.toFixed(0)} kB for each agent`);
    return { seconds, idle, kbPerAgent, restart: await fleet.restartHub(MACHINES) };
  });

  const { seconds, idle, restart } = large;
  return [
    result(
      "fleet-ratio",
      seconds / peerSeconds,
      "x",
      `kube-apiserver, ${objects} objects: ${peerSeconds.toFixed(1)} s`,
    ),
    result("fleet-ready-s", seconds, "s"),
    result("growth", seconds / 10 / smallSeconds, "x", `a tenth of the fleet: ${smallSeconds.toFixed(1)} s`),
    result("hub-kb-per-agent", large.kbPerAgent, "kB"),
    result("idle-writes", (idle.revisions * 60) / IDLE_S, "/min"),
    result("idle-cpu", idle.cores, "cores"),
    result("reconnect-ratio", restart.seconds / bareSeconds, "x", `bare handshakes: ${bareSeconds.toFixed(1)} s`),
    result("reconnect-judged-silent", restart.judgedSilent, "hosts"),
  ];
}
