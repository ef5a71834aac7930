// Stops and starts the static pods that kubeadm has written, by moving their manifests.
import { existsSync } from "node:fs";
import { mkdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { namesIn, unlessMissing } from "../../../../../libs/base/files.js";
import { run, tryRun } from "../../../../../libs/base/programs.js";
import { sleep, withDeadline } from "../../../../../libs/base/waiting.js";
import { type NodePlaces, readYaml } from "../clients/places.js";
import { moveIfThere } from "./move.js";
import { flagOf, type PodContainer, type PodManifest } from "./pod-manifest.js";

/**
 * For each pod, a flag whose value distinguishes its process. etcd is last, so that its clients can shut down first.
 */
const PODS = {
  "kube-controller-manager": "kubeconfig",
  "kube-scheduler": "kubeconfig",
  "kube-apiserver": "tls-cert-file",
  etcd: "data-dir",
} as const;
type ControlPlanePod = keyof typeof PODS;

/** A kubelet reads its manifests at least every 20 s. Until it has, it would restart a container that ends. */
const KUBELET_NOTICES_WITHIN_MS = 25_000;
/** The time that a kubelet gives a pod between asking it to end and killing it. */
const GRACE_MS = 30_000;
const KILLED_WITHIN_MS = 120_000;
const POLL_MS = 250;

const CTR = ["ctr", "--namespace=k8s.io"] as const;

const runningPath = ({ folder }: NodePlaces, pod: ControlPlanePod): string => join(folder, "manifests", `${pod}.yaml`);
const stoppedFolder = ({ folder }: NodePlaces): string => join(folder, "oakum-stopped");
const stoppedPath = (places: NodePlaces, pod: ControlPlanePod): string => join(stoppedFolder(places), `${pod}.yaml`);

/**
 * Reads a pod's container from its manifest, also while it is stopped. Resolves to undefined if there is no such pod.
 */
export async function containerOf(places: NodePlaces, pod: ControlPlanePod): Promise<PodContainer | undefined> {
  const read = (path: string): Promise<PodManifest | undefined> => unlessMissing(readYaml<PodManifest>(path));
  const manifest = (await read(runningPath(places, pod))) ?? (await read(stoppedPath(places, pod)));
  return manifest?.spec.containers[0];
}

/** Looks for a process with this argument. The host sees its containers' processes even while no API server runs. */
async function isProcessRunning(argument: string): Promise<boolean> {
  for (const pid of (await namesIn("/proc")).filter((name) => /^\d+$/.test(name))) {
    const line = await readFile(`/proc/${pid}/cmdline`, "utf8").catch(() => "");
    if (line.split("\0").includes(argument)) return true;
  }
  return false;
}

function endsWithin(timeoutMs: number, argument: string, stop: AbortSignal): Promise<boolean> {
  return withDeadline(stop, timeoutMs, async (signal) => {
    while (await isProcessRunning(argument)) {
      stop.throwIfAborted();
      if (signal.aborted) return false;
      await sleep(POLL_MS, signal);
    }
    return true;
  });
}

/** How many containers containerd has listed for a pod, and how many of them it has delivered a signal to. */
type SignalResult = Readonly<{ found: number; signalled: number }>;

async function signalContainers(
  pod: ControlPlanePod,
  name: "SIGTERM" | "SIGKILL",
  signal: AbortSignal,
): Promise<SignalResult> {
  const filter = [
    'labels."io.kubernetes.pod.namespace"==kube-system',
    `labels."io.kubernetes.pod.name"~="^${pod}-"`,
    `labels."io.kubernetes.container.name"==${pod}`,
  ];
  const listing = await run([...CTR, "containers", "list", "--quiet", filter.join(",")], { signal });
  const ids = listing.split("\n").filter(Boolean);
  let signalled = 0;
  for (const id of ids) {
    // This fails for the containers of the pod's earlier runs, which have ended already.
    const { code } = await tryRun([...CTR, "tasks", "kill", `--signal=${name}`, id], { signal });
    if (code === 0) signalled++;
  }
  return { found: ids.length, signalled };
}

/**
 * Explains that a pod's process has outlived every attempt to stop it, and says what came of the attempt to kill it.
 */
export function describeSurvivor(pod: ControlPlanePod, argument: string, { found, signalled }: SignalResult): string {
  let attempt = "it was killed";
  if (found === 0) attempt = "containerd lists no container for it";
  else if (signalled === 0) attempt = "containerd could kill none of its containers";
  return `${pod} still runs, though its manifest is gone and ${attempt}; end the process with ${argument}`;
}

/**
 * Waits for the end of a pod whose manifest has been moved away. A kubelet stops no pod until it has reached the API
 * server once, which it cannot if it has started while etcd was broken. So the agent then stops the container itself.
 */
async function ensureEnded(places: NodePlaces, pod: ControlPlanePod, signal: AbortSignal): Promise<void> {
  const container = await containerOf(places, pod);
  const value = container && flagOf(container, PODS[pod]);
  if (!value) return;
  const argument = `--${PODS[pod]}=${value}`;
  if (await endsWithin(KUBELET_NOTICES_WITHIN_MS, argument, signal)) return;
  await signalContainers(pod, "SIGTERM", signal);
  if (await endsWithin(GRACE_MS, argument, signal)) return;
  const kill = await signalContainers(pod, "SIGKILL", signal);
  if (await endsWithin(KILLED_WITHIN_MS, argument, signal)) return;
  throw new Error(describeSurvivor(pod, argument, kill));
}

/** Stops etcd's clients and then etcd, and resolves once all their processes have ended. */
export async function stopPods(places: NodePlaces, signal: AbortSignal): Promise<void> {
  await mkdir(stoppedFolder(places), { recursive: true, mode: 0o700 });
  const etcdClients = (Object.keys(PODS) as ControlPlanePod[]).filter((pod) => pod !== "etcd");
  const stages: ControlPlanePod[][] = [etcdClients, ["etcd"]];
  for (const pods of stages) {
    for (const pod of pods) await moveIfThere(runningPath(places, pod), stoppedPath(places, pod));
    await Promise.all(pods.map((pod) => ensureEnded(places, pod, signal)));
  }
}

export const arePodsStopped = (places: NodePlaces): boolean => existsSync(stoppedFolder(places));

/** Puts the manifests back. It does not wait for the pods to start. */
export async function startPods(places: NodePlaces): Promise<void> {
  for (const pod of (Object.keys(PODS) as ControlPlanePod[]).reverse()) {
    // A manifest that is already there is newer, for example because the host has since joined another cluster.
    if (!existsSync(runningPath(places, pod))) await moveIfThere(stoppedPath(places, pod), runningPath(places, pod));
  }
  await rm(stoppedFolder(places), { recursive: true, force: true });
}
