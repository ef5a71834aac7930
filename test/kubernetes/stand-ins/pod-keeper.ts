import { PodRunner } from "./pod-runner.js";
import { listSandboxes, removeSandbox } from "./sandboxes.js";
import { mirroredUid, mirrorOf, readStaticPods } from "./static-pods.js";

const podsIn = ({ metadata }) => `/api/v1/namespaces/${metadata.namespace}/pods`;
const pathOf = (pod) => `${podsIn(pod)}/${pod.metadata.name}`;
const isReady = ({ conditions }) => conditions?.some(({ type, status }) => type === "Ready" && status === "True");

/** Runs the static pods and those that are bound to the node, and tells the API server how they are. */
export class PodKeeper {
  #runners = new Map();
  #busy = new Set();
  /** By uid, and unset until the API server has answered. */
  #bound;
  #reported = new Map();

  constructor(settings) {
    this.settings = settings;
  }

  async watch(api) {
    this.api = api;
    const path = `/api/v1/pods?fieldSelector=spec.nodeName=${this.settings.name}`;
    const { items, metadata } = await api.call("GET", path);
    this.#bound = new Map(items.map((pod) => [pod.metadata.uid, pod]));
    await api.watch(path, metadata.resourceVersion, ({ type, object }) => {
      if (type === "ERROR") throw new Error(object.message);
      if (type === "DELETED") this.#bound.delete(object.metadata.uid);
      else this.#bound.set(object.metadata.uid, object);
    });
  }

  /** One thing at a time for each name, so that a static pod has ended before its successor starts. */
  #start({ namespace, name }, work) {
    const key = `${namespace}/${name}`;
    if (this.#busy.has(key)) return;
    this.#busy.add(key);
    work()
      .catch(console.error)
      .finally(() => this.#busy.delete(key));
  }

  converge() {
    const { config, name, addresses } = this.settings;
    const statics = readStaticPods(config.staticPodPath, name);
    const bound = [...(this.#bound?.values() ?? [])].filter(
      (pod) => !mirroredUid(pod) && !pod.metadata.deletionTimestamp,
    );
    const wanted = new Map([...statics, ...bound].map((pod) => [pod.metadata.uid, pod]));
    const sandboxes = listSandboxes();
    for (const sandbox of sandboxes) {
      if (!wanted.has(sandbox.uid) && (sandbox.isStatic || this.#bound))
        this.#start(sandbox, () => removeSandbox(sandbox));
    }
    for (const uid of this.#runners.keys()) if (!wanted.has(uid)) this.#runners.delete(uid);
    for (const [uid, pod] of wanted) {
      const sandbox = sandboxes.find((candidate) => candidate.uid === uid);
      if (!this.#runners.has(uid))
        this.#runners.set(uid, new PodRunner(pod, statics.includes(pod), sandbox, addresses[0]));
      this.#start(pod.metadata, () => this.#runners.get(uid).advance(this.api));
    }
  }

  async report(node) {
    if (!this.#bound || !node) return;
    const pods = [...this.#bound.values()];
    const present = listSandboxes().map(({ uid }) => uid);
    for (const pod of pods) {
      const { uid, deletionTimestamp } = pod.metadata;
      const runner = this.#runners.get(mirroredUid(pod) ?? uid);
      const isOver = mirroredUid(pod)
        ? deletionTimestamp || !(runner || present.includes(mirroredUid(pod)))
        : deletionTimestamp && !present.includes(uid);
      if (isOver) {
        await this.api.call("DELETE", pathOf(pod), { gracePeriodSeconds: 0, preconditions: { uid } });
        this.#bound.delete(uid);
      } else if (runner?.hasLooked || runner?.isDone) await this.#reportStatus(pod, runner.status());
    }
    for (const { pod, isStatic, hasLooked } of this.#runners.values()) {
      if (!isStatic || !hasLooked || pods.some((other) => pathOf(other) === pathOf(pod))) continue;
      const mirror = await this.api.call("POST", podsIn(pod), mirrorOf(pod, node));
      this.#bound.set(mirror.metadata.uid, mirror);
    }
  }

  async #reportStatus(pod, status) {
    const { uid } = pod.metadata;
    if (this.#reported.get(uid) === JSON.stringify(status) && isReady(pod.status) === isReady(status)) return;
    await this.api.call("PATCH", `${pathOf(pod)}/status`, { metadata: { uid }, status });
    this.#reported.set(uid, JSON.stringify(status));
  }
}
