// Stops and starts the static pods that kubeadm has written, by moving their manifests.
import { existsSync } from "node:fs";
import { mkdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { namesIn, unlessMissing } from "../../../../../libs/base/files.js";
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

const STOP_WITHIN_MS = 180_000;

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

async function untilEnded(what: string, argument: string, stop: AbortSignal): Promise<void> {
  await withDeadline(stop, STOP_WITHIN_MS, async (signal) => {
    for (; await runsWith(argument); await sleep(250, signal)) {
      stop.throwIfAborted();
      if (signal.aborted) throw new Error(`the kubelet has not stopped ${what}; see whether it runs`);
    }
  });
}

export async function stopPods(places: NodePlaces, signal: AbortSignal): Promise<void> {
  await mkdir(stoppedIn(places), { recursive: true, mode: 0o700 });
  const all = Object.keys(PODS) as Pod[];
  for (const pods of [all.slice(0, -1), all.slice(-1)]) {
    for (const pod of pods) await moveIfThere(running(places, pod), stopped(places, pod));
    for (const pod of pods) {
      const container = await containerOf(places, pod);
      const value = container && flagOf(container, PODS[pod]);
      if (value) await untilEnded(pod, `--${PODS[pod]}=${value}`, signal);
    }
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
