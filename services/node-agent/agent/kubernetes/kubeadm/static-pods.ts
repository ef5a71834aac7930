// Inspects and restarts the control plane's components, which the kubelet runs as static pods.
import { existsSync } from "node:fs";
import { readFile, readlink } from "node:fs/promises";
import { join } from "node:path";
import { formatAddress } from "../../../../../libs/base/address.js";
import { namesIn, readText, replaceFile } from "../../../../../libs/base/files.js";
import { lastLines } from "../../../../../libs/base/programs.js";
import { type NodePlaces, readYaml } from "../clients/places.js";
import { isProbeOk } from "../clients/probe.js";
import type { StepContext } from "../step.js";
import { untilSteady } from "./health-waits.js";
import type { PodManifest } from "./pod-manifest.js";

export const COMPONENTS = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"] as const;
export type ComponentName = (typeof COMPONENTS)[number];

/** The ids of each component's processes. */
export type ComponentProcesses = ReadonlyMap<ComponentName, readonly string[]>;

const POD_LOGS = "/var/log/pods";
/** The time, stream and flag with which the runtime starts each line of a container's log. */
const LOG_PREFIX = /^\S+ std\w+ \w /;
/** The kernel keeps only this many characters of a process's name. */
const PROCESS_NAME_LENGTH = 15;

export const manifestPath = ({ folder }: NodePlaces, name: ComponentName): string =>
  join(folder, "manifests", `${name}.yaml`);

export const readManifest = (places: NodePlaces, name: ComponentName): Promise<PodManifest> =>
  readYaml(manifestPath(places, name));

export async function writeManifest(places: NodePlaces, name: ComponentName, manifest: PodManifest): Promise<void> {
  const { stringify } = await import("yaml");
  await replaceFile(manifestPath(places, name), stringify(manifest, { version: "1.1" }));
}

/** This goes by the API server's certificate, which stays in place even while the manifests are set aside. */
export const isControlPlane = ({ folder }: NodePlaces): boolean => existsSync(join(folder, "pki/apiserver.crt"));

/** Resolves to whether the component's pod mounts any of these paths of the host. */
export async function mountsAnyOf(places: NodePlaces, name: ComponentName, paths: readonly string[]): Promise<boolean> {
  const { volumes = [] } = (await readManifest(places, name)).spec;
  const hostPaths = volumes.flatMap(({ hostPath }) => hostPath?.path ?? []);
  const prefixes = hostPaths.map((path) => path.replace(/\/?$/, "/"));
  return paths.some((path) => prefixes.some((prefix) => `${path}/`.startsWith(prefix)));
}

/** Makes the kubelet restart a component, which it does on any change to the manifest. */
export async function touchManifest(places: NodePlaces, name: ComponentName): Promise<void> {
  const manifest = await readManifest(places, name);
  manifest.metadata.annotations = { ...manifest.metadata.annotations, "oakum/restarted-at": new Date().toISOString() };
  await writeManifest(places, name, manifest);
}

/** Finds each component's processes. A process outside the host's network belongs to a user's pod, and is left out. */
export async function componentProcesses(): Promise<ComponentProcesses> {
  const found = new Map<ComponentName, string[]>(COMPONENTS.map((name) => [name, []]));
  const hostNetwork = await readlink("/proc/self/ns/net");
  for (const pid of (await namesIn("/proc")).filter((name) => /^\d+$/.test(name))) {
    const command = (await readFile(`/proc/${pid}/comm`, "utf8").catch(() => "")).trim();
    const name = COMPONENTS.find((component) => component.slice(0, PROCESS_NAME_LENGTH) === command);
    if (name && (await readlink(`/proc/${pid}/ns/net`).catch(() => "")) === hostNetwork) found.get(name)?.push(pid);
  }
  return found;
}

async function passesProbe(places: NodePlaces, name: ComponentName, signal: AbortSignal): Promise<boolean> {
  const [container] = (await readManifest(places, name)).spec.containers;
  const target = (container?.readinessProbe ?? container?.livenessProbe)?.httpGet;
  if (target === undefined) return true;
  const { host = "127.0.0.1", path, scheme = "http" } = target;
  const port = container?.ports?.find((named) => named.name === target.port)?.containerPort ?? Number(target.port);
  return isProbeOk(`${scheme.toLowerCase()}://${formatAddress({ host, port })}${path}`, signal);
}

/** Reads the newest line that a component has logged, from the kubelet's log files. */
async function lastLogLine(name: ComponentName, node: string): Promise<string> {
  const lines: string[] = [];
  const pods = (await namesIn(POD_LOGS)).filter((pod) => pod.startsWith(`kube-system_${name}-${node}_`));
  for (const pod of pods) {
    const files = (await namesIn(join(POD_LOGS, pod, name))).filter((file) => file.endsWith(".log"));
    for (const file of files) {
      const text = (await readText(join(POD_LOGS, pod, name, file))) ?? "";
      lines.push(text.trimEnd().split("\n").at(-1) ?? "");
    }
  }
  // Each line starts with its time, so the newest sorts last.
  const newest = lines.sort().at(-1) ?? "";
  return lastLines(newest.replace(LOG_PREFIX, ""));
}

/** Finds the first of the components that still has a process from `before`, or that fails its probe. */
async function findNotRestarted(
  { places, signal }: StepContext,
  names: readonly ComponentName[],
  before: ComponentProcesses,
): Promise<ComponentName | undefined> {
  const running = await componentProcesses();
  for (const name of names) {
    const hasOldProcess = running.get(name)?.some((pid) => before.get(name)?.includes(pid));
    if (hasOldProcess || !(await passesProbe(places, name, signal))) return name;
  }
  return undefined;
}

/** Waits until none of these components has a process from `before`, and each passes the probe of its manifest. */
export async function untilRestarted(
  context: StepContext,
  names: readonly ComponentName[],
  before: ComponentProcesses,
): Promise<void> {
  if (names.length === 0) return;
  let late: ComponentName | undefined;
  const haveRestarted = await untilSteady(context, "controlPlaneComponentHealthCheck", async () => {
    late = await findNotRestarted(context, names, before);
    return late === undefined;
  });
  if (haveRestarted) return;

  const logLine = late && (await lastLogLine(late, context.operation.node));
  throw new Error(`${late} did not come up${logLine ? `: ${logLine}` : ""}`);
}
