// The control plane's programs, which the kubelet runs from their manifests.
import { existsSync } from "node:fs";
import { readFile, readlink } from "node:fs/promises";
import { join } from "node:path";
import { formatAddress } from "../../../../../libs/base/address.js";
import { namesIn, readText, replaceFile } from "../../../../../libs/base/files.js";
import { lastLines } from "../../../../../libs/base/programs.js";
import { type NodePlaces, readYaml } from "../clients/places.js";
import { passes } from "../clients/probe.js";
import type { StepContext } from "../step.js";
import { untilSteady } from "./patience.js";

export const COMPONENTS = ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"] as const;
export type ComponentName = (typeof COMPONENTS)[number];

type Probe = Readonly<{ httpGet?: Readonly<{ host?: string; port: number | string; path: string; scheme?: string }> }>;
type Manifest = Readonly<{
  metadata: { annotations?: Record<string, string> };
  spec: Readonly<{
    containers: { readinessProbe?: Probe; livenessProbe?: Probe; ports?: { name: string; containerPort: number }[] }[];
    volumes?: { name: string; hostPath?: { path: string } }[];
  }>;
}>;

const POD_LOGS = "/var/log/pods";

export const manifestPath = ({ folder }: NodePlaces, name: ComponentName): string =>
  join(folder, "manifests", `${name}.yaml`);
export const readManifest = (places: NodePlaces, name: ComponentName): Promise<Manifest> =>
  readYaml(manifestPath(places, name));

/** By its certificate, which stays also while its manifest is set aside. */
export const isControlPlane = ({ folder }: NodePlaces): boolean => existsSync(join(folder, "pki/apiserver.crt"));

export async function mounts(places: NodePlaces, name: ComponentName, paths: readonly string[]): Promise<boolean> {
  const folders = ((await readManifest(places, name)).spec.volumes ?? []).flatMap(
    ({ hostPath }) => hostPath?.path ?? [],
  );
  return paths.some((path) => folders.some((folder) => `${path}/`.startsWith(folder.replace(/\/?$/, "/"))));
}

/** Any change of its manifest has the kubelet start a pod again. */
export async function touchManifest(places: NodePlaces, name: ComponentName): Promise<void> {
  const manifest = await readManifest(places, name);
  manifest.metadata.annotations = { ...manifest.metadata.annotations, "oakum/restarted-at": new Date().toISOString() };
  await replaceFile(manifestPath(places, name), (await import("yaml")).stringify(manifest, { version: "1.1" }));
}

/** The processes of each component. One in a network of its own is some user's pod. */
export async function componentProcesses(): Promise<Map<ComponentName, string[]>> {
  const found = new Map<ComponentName, string[]>(COMPONENTS.map((name) => [name, []]));
  const hostNetwork = await readlink("/proc/self/ns/net");
  for (const pid of (await namesIn("/proc")).filter((name) => /^\d+$/.test(name))) {
    const command = (await readFile(`/proc/${pid}/comm`, "utf8").catch(() => "")).trim();
    // The kernel keeps 15 characters of a name.
    const name = COMPONENTS.find((component) => component.slice(0, 15) === command);
    if (name && (await readlink(`/proc/${pid}/ns/net`).catch(() => "")) === hostNetwork) found.get(name)?.push(pid);
  }
  return found;
}

async function answers(places: NodePlaces, name: ComponentName, signal: AbortSignal): Promise<boolean> {
  const [container] = (await readManifest(places, name)).spec.containers;
  const target = (container?.readinessProbe ?? container?.livenessProbe)?.httpGet;
  if (target === undefined) return true;
  const { host = "127.0.0.1", path, scheme = "http" } = target;
  const port = container?.ports?.find((named) => named.name === target.port)?.containerPort ?? Number(target.port);
  return passes(`${scheme.toLowerCase()}://${formatAddress({ host, port })}${path}`, signal);
}

/** From the kubelet's log files. */
async function lastWords(name: ComponentName, node: string): Promise<string> {
  const lines: string[] = [];
  for (const pod of (await namesIn(POD_LOGS)).filter((pod) => pod.startsWith(`kube-system_${name}-${node}_`))) {
    for (const file of (await namesIn(join(POD_LOGS, pod, name))).filter((file) => file.endsWith(".log")))
      lines.push(((await readText(join(POD_LOGS, pod, name, file))) ?? "").trimEnd().split("\n").at(-1) ?? "");
  }
  // Each line starts with its time, its stream and a flag.
  return lastLines(
    lines
      .sort()
      .at(-1)
      ?.replace(/^\S+ std\w+ \w /, "") ?? "",
  );
}

/** Waits until each of these runs as another process than in `before`, and passes the probe of its manifest. */
export async function untilRestarted(
  context: StepContext,
  names: readonly ComponentName[],
  before: ReadonlyMap<ComponentName, readonly string[]>,
): Promise<void> {
  const { places, operation, signal } = context;
  let late: ComponentName | undefined;
  async function areBack(): Promise<boolean> {
    const running = await componentProcesses();
    for (late of names) {
      const isOld = running.get(late)?.some((pid) => before.get(late as ComponentName)?.includes(pid));
      if (isOld || !(await answers(places, late, signal))) return false;
    }
    return true;
  }
  if (names.length === 0 || (await untilSteady(context, "controlPlaneComponentHealthCheck", areBack))) return;
  const words = late && (await lastWords(late, operation.node));
  throw new Error(`${late} did not come up${words ? `: ${words}` : ""}`);
}
