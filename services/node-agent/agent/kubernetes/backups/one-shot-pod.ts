// Runs one program of an image through the kubelet alone, since the API server may be down.
import { randomBytes } from "node:crypto";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { namesIn, readText, replaceFile, unlessMissing } from "../../../../../libs/base/files.js";
import { sleep } from "../../../../../libs/base/waiting.js";
import { type NodePlaces, readYaml } from "../clients/places.js";

/** `folder` is the same inside the pod as on the host. */
export type OneShot = Readonly<{ image: string; command: readonly string[]; folder: string }>;
/** A program that the image lacks fails with no output. */
export type Ending = Readonly<{ ok: boolean; output: string }>;

const NAME = "oakum-etcd-restore";
const START_WITHIN_MS = 300_000;

const manifestPath = ({ folder }: NodePlaces): string => join(folder, "manifests", `${NAME}.yaml`);

export const removeOneShot = (places: NodePlaces): Promise<void> => rm(manifestPath(places), { force: true });

/** The kubelet writes no exit code down. But it starts `done` only after an init container has succeeded. */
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

export async function runOneShot(places: NodePlaces, pod: OneShot, signal: AbortSignal): Promise<Ending> {
  const name = `${NAME}-${randomBytes(4).toString("hex")}`;
  const logs = await podLogsDir();
  const startedAtMs = performance.now();
  await replaceFile(manifestPath(places), manifestOf(name, pod));
  try {
    for (; ; await sleep(200, signal)) {
      signal.throwIfAborted();
      const own = (await namesIn(logs)).find((entry) => entry.startsWith(`kube-system_${name}-`));
      const runsOf = async (container: string): Promise<string[]> => (own ? namesIn(join(logs, own, container)) : []);
      if ((await runsOf("done")).length > 0) return { ok: true, output: "" };
      // Each run has a log that is named for its number, and a second run means that the first has failed.
      const runs = await runsOf("work");
      if (own && runs.some((file) => !file.startsWith("0."))) {
        const text = (await readText(join(logs, own, "work", runs[0] ?? ""))) ?? "";
        return { ok: false, output: text.replace(/^\S+ std(out|err) [FP] /gm, "").trim() };
      }
      if (runs.length === 0 && performance.now() - startedAtMs > START_WITHIN_MS)
        throw new Error(`the kubelet has not started a pod of ${pod.image}; see whether it runs, and has that image`);
    }
  } finally {
    await removeOneShot(places);
  }
}
