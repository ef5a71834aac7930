import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { parse } from "yaml";
import { commandOf, parseImage, pull } from "./images.js";
import { createSandbox, exitCodeOf, folderOf, startContainer } from "./sandboxes.js";
import { prepareVolume } from "./volumes.js";

const PROBE_WHILE_READY_MS = 3_000;
const LONGEST_BACKOFF_MS = 10_000;
/** A whole cluster shares a few cores and one disk. A host that is killed loses nothing that it has written. */
const THRIFT = { GOGC: "300", ETCD_UNSAFE_NO_FSYNC: "true" };

function answers({ scheme, host, port, path }, podAddress, ports = []) {
  const number = ports.find(({ name }) => name === port)?.containerPort ?? port;
  const options = { host: host ?? podAddress, port: number, path, rejectUnauthorized: false, timeout: 5_000 };
  return new Promise((resolve) => {
    const sent = (scheme === "HTTPS" ? https : http).get(options, (got) => resolve(got.resume().statusCode < 400));
    sent.on("timeout", () => sent.destroy()).on("error", () => resolve(false));
  });
}

/** The size of the connection table is the whole machine's. */
function refuseGlobalSettings(mounts) {
  const { from } = mounts.find(({ to }) => to === "/var/lib/kube-proxy");
  if (parse(readFileSync(`${from}/config.conf`, "utf8")).conntrack?.maxPerCore !== 0)
    throw new Error("the lab runs kube-proxy only with conntrack.maxPerCore 0");
}

/** Keeps one pod's containers running, and knows their state. */
export class PodRunner {
  #probes = new Map();
  #retryAtMs = 0;
  #startTime = new Date().toISOString();

  constructor(pod, isStatic, sandbox, hostAddress) {
    Object.assign(this, { pod, isStatic, sandbox, hostAddress });
    // kubeadm tries a cluster with a Job before it upgrades it.
    this.isDone = pod.metadata.ownerReferences?.[0].kind === "Job";
  }

  get #addresses() {
    if (this.pod.spec.hostNetwork) return [this.hostAddress];
    return this.sandbox?.wiring.ips.map(({ address }) => address.split("/")[0]) ?? [];
  }

  async advance(api) {
    if (this.isDone || Date.now() < this.#retryAtMs) return;
    try {
      this.sandbox ??= await createSandbox(this.pod, this.isStatic);
      // Only a real program ever ends, so the other init containers count as done.
      const { initContainers = [], containers } = this.pod.spec;
      const unfinished = initContainers.find(
        ({ name, image }) => parseImage(image).isReal && this.#exitCode(name) !== 0,
      );
      for (const container of unfinished ? [unfinished] : containers) await this.#keep(container, api);
      this.obstacle = undefined;
    } catch ({ message }) {
      if (message !== this.obstacle) console.error(`${this.pod.metadata.name}: ${message}`);
      this.obstacle = message;
      this.#retryAtMs = Date.now() + 1_000;
    }
    this.hasLooked = true;
  }

  #exitCode = (name) => (this.sandbox?.containers[name] ? exitCodeOf(this.sandbox, name) : undefined);

  #isOver(name) {
    const [code, { restartPolicy }] = [this.#exitCode(name), this.pod.spec];
    return code !== undefined && (restartPolicy === "Never" || (restartPolicy === "OnFailure" && code === 0));
  }

  async #keep(container, api) {
    const state = this.sandbox.containers[container.name];
    if (state && this.#exitCode(container.name) === undefined) return this.#probe(container);
    this.#probes.delete(container.name);
    if (this.#isOver(container.name)) return;
    const backoffMs = Math.min(LONGEST_BACKOFF_MS, 1_000 * 2 ** state?.restarts);
    if (!state || Date.now() > Date.parse(state.startedAt) + backoffMs) await this.#start(container, api);
  }

  async #start(container, api) {
    const { metadata, spec } = this.pod;
    pull(container.image);
    const mounts = [];
    for (const { name, mountPath, readOnly, subPath } of container.volumeMounts ?? []) {
      const volume = spec.volumes.find((candidate) => candidate.name === name);
      const from = await prepareVolume(volume, this.pod, folderOf(this.sandbox), api);
      mounts.push({ from: subPath ? `${from}/${subPath}` : from, to: mountPath, readOnly });
    }
    mounts.sort((a, b) => a.to.length - b.to.length);
    if (parseImage(container.image).name === "kube-proxy") refuseGlobalSettings(mounts);
    const fields = {
      "spec.nodeName": spec.nodeName,
      "metadata.name": metadata.name,
      "status.podIP": this.#addresses[0],
    };
    const env = { HOSTNAME: metadata.name, ...THRIFT };
    for (const { name, value, valueFrom } of container.env ?? [])
      env[name] = value ?? fields[valueFrom?.fieldRef?.fieldPath] ?? "";
    const argv = commandOf(container).map((arg) => arg.replace(/\$\((\w+)\)/g, (all, name) => env[name] ?? all));
    const logFolder = `/var/log/pods/${metadata.namespace}_${metadata.name}_${metadata.uid}/${container.name}`;
    const process = { argv, env, mounts, logFolder, workingDir: container.workingDir };
    await startContainer(this.sandbox, container.name, process, spec.terminationGracePeriodSeconds);
  }

  async #probe({ name, readinessProbe, startupProbe, ports }) {
    const last = this.#probes.get(name) ?? { ready: false, failures: 0 };
    if (last.ready && last.failures === 0 && Date.now() - last.atMs < PROBE_WHILE_READY_MS) return;
    const { httpGet, failureThreshold = 3 } = readinessProbe ?? (last.ready ? {} : startupProbe) ?? {};
    const failures = !httpGet || (await answers(httpGet, this.#addresses[0], ports)) ? 0 : last.failures + 1;
    const ready = failures === 0 || (last.ready && failures < failureThreshold);
    this.#probes.set(name, { ready, failures, atMs: Date.now() });
  }

  #containerStatus({ name, image }) {
    const known = this.sandbox?.containers[name];
    const common = { name, image, imageID: image, restartCount: known?.restarts ?? 0, ready: false };
    if (this.isDone) return { ...common, state: { terminated: { exitCode: 0, reason: "Completed" } } };
    const id = known && { containerID: `containerd://${this.sandbox.id}-${name}-${known.restarts}` };
    const exitCode = this.#exitCode(name);
    if (this.#isOver(name))
      return { ...common, ...id, state: { terminated: { exitCode, reason: exitCode ? "Error" : "Completed" } } };
    if (known && exitCode === undefined) {
      const ready = this.#probes.get(name)?.ready ?? false;
      return { ...common, ...id, ready, state: { running: { startedAt: known.startedAt } } };
    }
    const reason = known ? "CrashLoopBackOff" : /pull/.test(this.obstacle) ? "ErrImagePull" : "ContainerCreating";
    return { ...common, ...id, state: { waiting: { reason, message: this.obstacle } } };
  }

  status() {
    const containerStatuses = this.pod.spec.containers.map((container) => this.#containerStatus(container));
    const ready = containerStatuses.every((container) => container.ready) ? "True" : "False";
    if (ready !== this.readiness?.status)
      this.readiness = { status: ready, lastTransitionTime: new Date().toISOString() };
    const hasStarted = containerStatuses.every(({ containerID }) => containerID);
    const codes = containerStatuses.map(({ state }) => state.terminated?.exitCode);
    return {
      phase: !codes.includes(undefined)
        ? codes.some(Boolean)
          ? "Failed"
          : "Succeeded"
        : hasStarted
          ? "Running"
          : "Pending",
      conditions: [
        { type: "Initialized", status: "True" },
        ...["ContainersReady", "Ready"].map((type) => ({ type, ...this.readiness })),
      ],
      ...{ containerStatuses, startTime: this.#startTime, hostIP: this.hostAddress, podIP: this.#addresses[0] },
      podIPs: [...this.#addresses.map((ip) => ({ ip })), { $patch: "replace" }],
    };
  }
}
