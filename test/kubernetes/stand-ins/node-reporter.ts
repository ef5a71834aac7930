import { existsSync, readFileSync } from "node:fs";
import { cpus, release, totalmem } from "node:os";
import { podNetwork } from "./cni.js";
import { FORCED_CONDITIONS, RUNTIME_SETTINGS, RUNTIME_SOCKET } from "./places.js";

const LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
const HEARTBEAT_MS = 10_000;
const ARCHITECTURE = process.arch === "x64" ? "amd64" : process.arch;

function observeConditions() {
  const forced = existsSync(FORCED_CONDITIONS) ? JSON.parse(readFileSync(FORCED_CONDITIONS, "utf8")) : {};
  const obstacle =
    (!existsSync(RUNTIME_SOCKET) && "container runtime is down") ||
    (!podNetwork() && "container runtime network not ready: cni plugin not initialized");
  const ready = obstacle
    ? { status: "False", reason: "KubeletNotReady", message: obstacle }
    : { status: "True", reason: "KubeletReady", message: "kubelet is posting ready status" };
  const calm = { status: "False", reason: "KubeletHasNoPressure", message: "kubelet has no pressure" };
  const conditions = { MemoryPressure: calm, DiskPressure: calm, PIDPressure: calm, Ready: ready };
  for (const [type, status] of Object.entries(forced))
    conditions[type] = { status, reason: "Forced", message: "a test says so" };
  return Object.entries(conditions).map(([type, condition]) => ({ type, ...condition }));
}

/** Registers the Node, and keeps its status and lease. As with a real kubelet, one that is deleted stays so. */
export class NodeReporter {
  #last = { atMs: 0, conditions: "" };

  constructor(api, settings) {
    this.api = api;
    this.settings = settings;
    this.path = `/api/v1/nodes/${settings.name}`;
  }

  async report() {
    const conditions = observeConditions();
    const isNews = JSON.stringify(conditions) !== this.#last.conditions;
    if (!isNews && Date.now() - this.#last.atMs < HEARTBEAT_MS) return;
    const node = (await this.api.call("GET", this.path)) ?? (await this.#register());
    this.owner = { apiVersion: "v1", kind: "Node", name: node.metadata.name, uid: node.metadata.uid };
    const before = ({ type, status }) => node.status.conditions?.find((c) => c.type === type && c.status === status);
    if (isNews || !conditions.every(before)) {
      const now = new Date().toISOString();
      const timed = conditions.map((condition) => ({
        ...condition,
        lastHeartbeatTime: now,
        lastTransitionTime: before(condition)?.lastTransitionTime ?? now,
      }));
      await this.api.call("PATCH", `${this.path}/status`, { status: { ...this.#facts(), conditions: timed } });
    }
    await this.#renewLease();
    this.#last = { atMs: Date.now(), conditions: JSON.stringify(conditions) };
  }

  #register() {
    const { name, labels, taints } = this.settings;
    if (this.owner) throw new Error(`node ${name} not found`);
    const own = { "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": ARCHITECTURE };
    return this.api.call("POST", "/api/v1/nodes", {
      metadata: { name, labels: { ...own, ...labels } },
      spec: { taints },
    });
  }

  #facts() {
    const { name, addresses, version, maxPods } = this.settings;
    const capacity = {
      cpu: `${cpus().length}`,
      memory: `${totalmem()}`,
      "ephemeral-storage": "20Gi",
      pods: `${maxPods}`,
    };
    return {
      ...{ capacity, allocatable: capacity, daemonEndpoints: { kubeletEndpoint: { Port: 10250 } } },
      addresses: [
        ...addresses.map((address) => ({ type: "InternalIP", address })),
        { type: "Hostname", address: name },
        { $patch: "replace" },
      ],
      nodeInfo: {
        ...{ kubeletVersion: `v${version}`, operatingSystem: "linux", architecture: ARCHITECTURE },
        kernelVersion: release(),
        machineID: readFileSync("/etc/machine-id", "utf8").trim(),
        containerRuntimeVersion: `containerd://${JSON.parse(readFileSync(RUNTIME_SETTINGS, "utf8")).version}`,
      },
    };
  }

  async #renewLease() {
    const { name } = this.settings;
    const renewTime = new Date().toISOString().replace("Z", "000Z");
    const spec = { holderIdentity: name, leaseDurationSeconds: 40, renewTime };
    if (await this.api.call("PATCH", `${LEASES}/${name}`, { spec })) return;
    await this.api.call("POST", LEASES, { metadata: { name, ownerReferences: [this.owner] }, spec });
  }
}
