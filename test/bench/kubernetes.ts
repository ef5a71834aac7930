// Oakum against shell commands that build the same cluster on the same kind of hosts.
import assert from "node:assert/strict";
import { loadavg, networkInterfaces } from "node:os";
import { KubernetesLab, NEWEST, plainCluster, withKubernetesLab } from "../kubernetes/lab.js";
import { withoutMirrorLayer } from "../kubernetes/layer.js";
import { eventually } from "../support/eventually.js";
import { documents } from "../support/manifests.js";
import { median, result, secondsFor } from "./measures.js";

const CONTROL_PLANES = 3;
const WORKERS = 1;
const VERSION = NEWEST;
/** The kubelet's backoffs move either side's time by ten seconds or more from one round to the next. */
const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 5);
/** If set, oakum's hosts fetch through the hub, as `local` hosts do. The script's hosts always fetch directly. */
const THROUGH_MIRROR = Boolean(process.env.BENCH_MIRROR);

/** The hosts' gateway appears just before the first of them boots. */
async function exposeUpstreamsToHosts(lab) {
  const addresses = () => Object.values(networkInterfaces()).flatMap((each) => each.map(({ address }) => address));
  await eventually(() => assert.ok(addresses().includes(lab.gateway)), 120_000);
  await lab.exposeUpstreams();
}

async function withOakum(lab) {
  const project = lab.project({}, THROUGH_MIRROR ? undefined : lab.gateway);
  const cluster = lab.manifest({ controlPlanes: CONTROL_PLANES, workers: WORKERS, version: VERSION });
  async function build() {
    const { stderr } = await lab.converge(documents(project, cluster), "15m");
    // Its progress says where the time goes.
    process.stderr.write(stderr);
  }
  const [seconds] = await Promise.all([secondsFor(build), exposeUpstreamsToHosts(lab)]);
  for (const { status } of await lab.list("hosts")) assert.equal(Boolean(status.facts.hubMirror), THROUGH_MIRROR);
  return seconds;
}

/** Oakum's time includes booting the hosts, so this does too. It does not include their agents' enrolment. */
async function withScript(lab) {
  const count = CONTROL_PLANES + WORKERS;
  async function booted() {
    const hosts = await lab.hosts();
    assert.equal(hosts.length, count);
    await Promise.all(hosts.map((host) => host.booted()));
  }
  const [bootSeconds, hosts] = await Promise.all([secondsFor(() => eventually(booted, 120_000)), lab.bareHosts(count)]);
  const sources = await lab.exposeUpstreams();
  const options = { controlPlanes: CONTROL_PLANES, version: VERSION, address: lab.apiAddress, sources };
  return bootSeconds + (await secondsFor(() => plainCluster(hosts, options)));
}

async function inFreshLab(build) {
  const lab = new KubernetesLab({ versions: [VERSION] });
  try {
    const env = THROUGH_MIRROR ? {} : { OAKUM_LOCAL_LAYER: await withoutMirrorLayer() };
    const seconds = await build(await lab.start(env));
    console.error(`${build.name}: ${seconds.toFixed(1)} s, with a load of ${loadavg()[0].toFixed(1)}`);
    return seconds;
  } finally {
    await lab.stop();
  }
}

/** Fills the hub's mirror of Debian, so that neither side pays for that. */
async function warmUp(lab) {
  const [host] = await lab.bareHosts(1);
  return secondsFor(() => host.install("containerd", "keepalived", "curl", "iptables"));
}

export async function kubernetesBench() {
  const { skip } = await withKubernetesLab();
  if (skip) throw new Error(`this benchmark needs the Kubernetes lab: ${skip}`);
  await inFreshLab(warmUp);

  const sides = [withOakum, withScript].map((build) => ({ build, times: [] }));
  for (let round = 0; round < ROUNDS; round++) {
    for (const { build, times } of sides) times.push(await inFreshLab(build));
  }

  const [oakumSeconds, scriptSeconds] = sides.map(({ times }) => median(times));
  return [
    result("kubernetes-ratio", oakumSeconds / scriptSeconds, "x", `a plain script: ${scriptSeconds.toFixed(1)} s`),
    result("kubernetes-ready-s", oakumSeconds, "s"),
  ];
}
