// Stops and starts the static pods that kubeadm has written, by moving their manifests.
import { existsSync } from "node:fs";
import { mkdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { namesIn, unlessMissing } from "../../../../../libs/base/files.js";
import { run, tryRun } from "../../../../../libs/base/programs.js";
import { sleep, withDeadline } from "../../../../../libs/base/waiting.js";
import { type NodePlaces, readYaml } from "../clients/places.js";
import { moveIfThere } from "./move.js";

export type Container = Readonly<{ image: string; command?: string[]; args?: string[] }>;

/** Each with a flag that tells its process from all others. etcd is last, so that its clients can end in order. */
const PODS = {
  "kube-controller-manager": "kubeconfig",
  "kube-scheduler": "kubeconfig",
  "kube-apiserver": "tls-cert-file",
  etcd: "data-dir",
} as const;
type Pod = keyof typeof PODS;

/** A kubelet reads its manifests at least every 20 s. Until it has, it would restart a container that ends. */
const KUBELET_NOTICES_WITHIN_MS = 25_000;
/** The time that a kubelet gives a pod between asking it to end and killing it. */
const GRACE_MS = 30_000;
const KILLED_WITHIN_MS = 120_000;

const CTR = ["ctr", "--namespace=k8s.io"] as const;

const running = ({ folder }: NodePlaces, pod: Pod): string => join(folder, "manifests", `${pod}.yaml`);
const stoppedIn = ({ folder }: NodePlaces): string => join(folder, "oakum-stopped");
const stopped = (places: NodePlaces, pod: Pod): string => join(stoppedIn(places), `${pod}.yaml`);

/** Whether or not it is stopped. Undefined on a host that has no such pod. */
export async function containerOf(places: NodePlaces, pod: Pod): Promise<Container | undefined> {
  const read = (path: string) => unlessMissing(readYaml<{ spec: { containers: Container[] } }>(path));
  return ((await read(running(places, pod))) ?? (await read(stopped(places, pod))))?.spec.containers[0];
}

export function flagOf({ command = [], args = [] }: Container, name: string): string | undefined {
  const prefix = `--${name}=`;
  return [...command, ...args].findLast((arg) => arg.startsWith(prefix))?.slice(prefix.length);
}

/** The host sees the processes of its containers, also while no API server could tell of them. */
async function runsWith(argument: string): Promise<boolean> {
  for (const pid of (await namesIn("/proc")).filter((name) => /^\d+$/.test(name))) {
    const line = await readFile(`/proc/${pid}/cmdline`, "utf8").catch(() => "");
    if (line.split("\0").includes(argument)) return true;
  }
  return false;
}

function endsWithin(timeoutMs: number, argument: string, stop: AbortSignal): Promise<boolean> {
  return withDeadline(stop, timeoutMs, async (signal) => {
    while (await runsWith(argument)) {
      stop.throwIfAborted();
      if (signal.aborted) return false;
      await sleep(250, signal);
    }
    return true;
  });
}

async function signalContainers(pod: Pod, name: "SIGTERM" | "SIGKILL", signal: AbortSignal): Promise<void> {
  const filter = [
    'labels."io.kubernetes.pod.namespace"==kube-system',
    `labels."io.kubernetes.pod.name"~="^${pod}-"`,
    `labels."io.kubernetes.container.name"==${pod}`,
  ];
  const listing = await run([...CTR, "containers", "list", "--quiet", filter.join(",")], { signal });
  for (const id of listing.split("\n").filter(Boolean)) {
    // This fails for the containers of the pod's earlier runs, which have ended already.
    await tryRun([...CTR, "tasks", "kill", `--signal=${name}`, id], { signal });
  }
}

/**
 * Waits for the end of a pod whose manifest has been moved away. A kubelet stops no pod until it has reached the API
 * server once, which it cannot if it has started while etcd was broken. So the agent then stops the container itself.
 */
async function ensureEnded(places: NodePlaces, pod: Pod, signal: AbortSignal): Promise<void> {
  const container = await containerOf(places, pod);
  const value = container && flagOf(container, PODS[pod]);
  if (!value) return;
  const argument = `--${PODS[pod]}=${value}`;
  if (await endsWithin(KUBELET_NOTICES_WITHIN_MS, argument, signal)) return;
  await signalContainers(pod, "SIGTERM", signal);
  if (await endsWithin(GRACE_MS, argument, signal)) return;
  await signalContainers(pod, "SIGKILL", signal);
  if (await endsWithin(KILLED_WITHIN_MS, argument, signal)) return;
  throw new Error(`${pod} still runs, though its manifest is gone and it was killed; end the process with ${argument}`);
}

export async function stopPods(places: NodePlaces, signal: AbortSignal): Promise<void> {
  await mkdir(stoppedIn(places), { recursive: true, mode: 0o700 });
  const all = Object.keys(PODS) as Pod[];
  for (const pods of [all.slice(0, -1), all.slice(-1)]) {
    for (const pod of pods) await moveIfThere(running(places, pod), stopped(places, pod));
    await Promise.all(pods.map((pod) => ensureEnded(places, pod, signal)));
  }
}

export const arePodsStopped = (places: NodePlaces): boolean => existsSync(stoppedIn(places));

export async function startPods(places: NodePlaces): Promise<void> {
  for (const pod of (Object.keys(PODS) as Pod[]).reverse()) {
    // One that is there was written later, as when the host has joined another cluster since.
    if (!existsSync(running(places, pod))) await moveIfThere(stopped(places, pod), running(places, pod));
  }
  await rm(stoppedIn(places), { recursive: true, force: true });
}
