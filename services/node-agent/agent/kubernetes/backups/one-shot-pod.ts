// Runs one program of an image through the kubelet alone, since the API server may be down.
import { randomBytes } from "node:crypto";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { namesIn, readText, replaceFile, unlessMissing } from "../../../../../libs/base/files.js";
import { sleep } from "../../../../../libs/base/waiting.js";
import { type NodePlaces, readYaml } from "../clients/places.js";

/** The program to run. `folder` is mounted into the pod at the same path as on the host. */
export type OneShot = Readonly<{ image: string; command: readonly string[]; folder: string }>;
/** How the program ended. A program that the image lacks fails with no output. */
export type ProgramResult = Readonly<{ ok: boolean; output: string }>;

const NAME = "oakum-etcd-restore";
const START_WITHIN_MS = 300_000;
const POLL_MS = 200;
/** The time, stream and flag with which the runtime starts each line of a container's log. */
const LOG_PREFIX = /^\S+ std(out|err) [FP] /gm;

const manifestPath = ({ folder }: NodePlaces): string => join(folder, "manifests", `${NAME}.yaml`);

export const removeOneShot = (places: NodePlaces): Promise<void> => rm(manifestPath(places), { force: true });

/** The kubelet records no exit code on disk, but it starts `done` only after the init container has succeeded. */
function manifestOf(name: string, { image, command, folder }: OneShot): string {
  const common = { image, imagePullPolicy: "IfNotPresent" };
  return JSON.stringify({
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, namespace: "kube-system" },
    spec: {
      hostNetwork: true,
      priority: 2_000_001_000,
      priorityClassName: "system-node-critical",
      terminationGracePeriodSeconds: 1,
      initContainers: [{ ...common, name: "work", command, volumeMounts: [{ name: "work", mountPath: folder }] }],
      containers: [{ ...common, name: "done", command: ["etcd", "--version"] }],
      volumes: [{ name: "work", hostPath: { path: folder, type: "Directory" } }],
    },
  });
}

async function podLogsDir(): Promise<string> {
  const config = await unlessMissing(readYaml<{ podLogsDir?: string }>("/var/lib/kubelet/config.yaml"));
  return config?.podLogsDir || "/var/log/pods";
}

/** Reads a pod's state from the kubelet's log files. */
async function observePod(logsDir: string, name: string): Promise<ProgramResult | "pending" | "running"> {
  const podEntry = (await namesIn(logsDir)).find((entry) => entry.startsWith(`kube-system_${name}-`));
  if (podEntry === undefined) return "pending";
  const podDir = join(logsDir, podEntry);
  if ((await namesIn(join(podDir, "done"))).length > 0) return { ok: true, output: "" };

  // Each run has a log that is named for its number, and a second run means that the first has failed.
  const logFiles = await namesIn(join(podDir, "work"));
  if (logFiles.length === 0) return "pending";
  if (logFiles.every((file) => file.startsWith("0."))) return "running";
  const text = (await readText(join(podDir, "work", logFiles[0] ?? ""))) ?? "";
  return { ok: false, output: text.replace(LOG_PREFIX, "").trim() };
}

/** Runs the program as a static pod until it has ended, and then removes the pod. */
export async function runOneShot(places: NodePlaces, pod: OneShot, signal: AbortSignal): Promise<ProgramResult> {
  const name = `${NAME}-${randomBytes(4).toString("hex")}`;
  const logsDir = await podLogsDir();
  const startedAtMs = performance.now();
  await replaceFile(manifestPath(places), manifestOf(name, pod));
  try {
    while (true) {
      signal.throwIfAborted();
      const state = await observePod(logsDir, name);
      if (typeof state === "object") return state;
      if (state === "pending" && performance.now() - startedAtMs > START_WITHIN_MS)
        throw new Error(`the kubelet has not started a pod of ${pod.image}; see whether it runs, and has that image`);
      await sleep(POLL_MS, signal);
    }
  } finally {
    await removeOneShot(places);
  }
}
