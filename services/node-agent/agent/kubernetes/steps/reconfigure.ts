// Moves a running node to other settings, and back if it does not come up with them.
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { deepEqual } from "fast-equals";
import { Bootstrap } from "../../../../../libs/api/index.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { UNDONE } from "../../../../../libs/model/kubernetes/reconfiguring.js";
import { apiServerAt } from "../clients/places.js";
import {
  publishClusterConfig,
  readClusterConfig,
  refreshCoreDns,
  refreshKubeProxy,
} from "../kubeadm/cluster-config.js";
import { runKubeadm } from "../kubeadm/kubeadm.js";
import { asFile, type Document, KubeadmConfig, PATCHES } from "../kubeadm/kubeadm-config.js";
import { KUBELET_CONFIG, KUBELET_FLAGS, restartKubelet, writeKubeletFlags } from "../kubeadm/kubelet.js";
import { KUBELET_PATCH, putFiles } from "../kubeadm/node-files.js";
import { noteApplied, readApplied } from "../kubeadm/node-notes.js";
import { ensureSocketAnnotation } from "../kubeadm/socket-annotation.js";
import {
  COMPONENTS,
  type ComponentName,
  componentProcesses,
  isControlPlane,
  manifestPath,
  mounts,
  touchManifest,
  untilRestarted,
} from "../kubeadm/static-pods.js";
import { changedFiles, dropKeptFiles, keepFiles, putFilesBack } from "../kubeadm/undo.js";
import type { Step, StepContext } from "../step.js";

type Differs = (...parts: (keyof Bootstrap | "proxy")[]) => boolean;
type Processes = Awaited<ReturnType<typeof componentProcesses>>;

const PHASES: Readonly<Record<ComponentName, [part: keyof Bootstrap, ...phase: string[]]>> = {
  etcd: ["etcd", "etcd", "local"],
  "kube-apiserver": ["apiServer", "control-plane", "apiserver"],
  "kube-controller-manager": ["controllerManager", "control-plane", "controller-manager"],
  "kube-scheduler": ["scheduler", "control-plane", "scheduler"],
};

const servingFiles = ({ places }: StepContext): string[] =>
  ["apiserver.crt", "apiserver.key"].map((name) => join(places.folder, "pki", name));

/** Every file that a change of settings can touch. */
function settingsFiles(context: StepContext): string[] {
  const manifests = COMPONENTS.map((name) => manifestPath(context.places, name));
  const own = Object.keys(context.operation.bootstrap?.files ?? {});
  return [...own, ...servingFiles(context), KUBELET_PATCH, KUBELET_CONFIG, KUBELET_FLAGS, ...manifests];
}

/** Restarts what reads these files, and waits until it is well. */
async function putToUse(context: StepContext, changed: readonly string[], before: Processes): Promise<void> {
  const { places, operation } = context;
  const ofKubelet = JSON.stringify([operation.bootstrap?.kubelet, operation.bootstrap?.kubeletExtraArgs]);
  if (changed.some((path) => [KUBELET_CONFIG, KUBELET_FLAGS].includes(path) || ofKubelet.includes(path)))
    await restartKubelet(context);
  const restarted: ComponentName[] = [];
  // The API server reads a new certificate by itself.
  const read = changed.filter((path) => !servingFiles(context).includes(path));
  for (const name of isControlPlane(places) ? COMPONENTS : []) {
    if (changed.includes(manifestPath(places, name))) restarted.push(name);
    else if (await mounts(places, name, read)) restarted.push(await touchManifest(places, name).then(() => name));
  }
  // Without etcd, the others are not well either.
  await untilRestarted(context, restarted, before);
  await untilRestarted(context, restarted.includes("etcd") ? COMPONENTS : [], new Map());
}

async function undo(context: StepContext): Promise<void> {
  const before = await componentProcesses();
  await putToUse(context, await putFilesBack(context.places), before);
  await dropKeptFiles(context.places);
}

async function writeManifests(
  context: StepContext,
  previous: Bootstrap,
  differs: Differs,
  cluster: Document,
): Promise<void> {
  const config = asFile(new KubeadmConfig(context.operation).init(), cluster);
  if (!deepEqual(previous.apiServer?.certSans ?? [], context.operation.bootstrap?.apiServer?.certSans ?? [])) {
    for (const path of servingFiles(context)) await rm(path, { force: true });
    await runKubeadm(context, { args: ["init", "phase", "certs", "apiserver"], config });
  }
  for (const name of COMPONENTS) {
    const [part, ...phase] = PHASES[name];
    if (differs(part, "imageRepository", "featureGates") || (name !== "etcd" && differs("proxy")))
      await runKubeadm(context, { args: ["init", "phase", ...phase], config });
  }
}

export const reconfigure: Step = async (given) => {
  const { places, proxyEnvironment, signal } = given;
  await undo(given);
  // The node may have taken settings that the planner never heard the end of.
  const applied = await readApplied(places);
  const previous = (applied ? applied.operation.bootstrap : given.operation.previousBootstrap) ?? Bootstrap.create();
  const operation = { ...given.operation, previousBootstrap: previous };
  const context = { ...given, operation };
  const { bootstrap = Bootstrap.create() } = operation;
  const differs: Differs = (...parts) =>
    parts.some((part) =>
      part === "proxy"
        ? applied !== undefined && !deepEqual(applied.proxyEnvironment, proxyEnvironment)
        : !deepEqual(previous[part], bootstrap[part]),
    );
  const api = isControlPlane(places) ? await apiServerAt(places) : undefined;
  const cluster = api && new KubeadmConfig(operation).cluster(await readClusterConfig(api, signal));
  if (differs("kubelet")) await ensureSocketAnnotation(context);

  await keepFiles(places, settingsFiles(context));
  const before = await componentProcesses();
  try {
    await putFiles(context);
    if (differs("kubelet"))
      await runKubeadm(context, { args: ["upgrade", "node", "phase", "kubelet-config", `--patches=${PATCHES}`] });
    if (differs("kubeletExtraArgs")) await writeKubeletFlags(context, previous);
    if (cluster) await writeManifests(context, previous, differs, cluster);
    await putToUse(context, await changedFiles(places), before);
  } catch (error) {
    signal.throwIfAborted();
    const trouble = await undo(context).then(
      () => "",
      (second: unknown) => `; and as it was before, ${messageOf(second)}`,
    );
    throw new Error(`${UNDONE}${messageOf(error)}${trouble}`);
  }
  await dropKeptFiles(places);

  // Only settings that have worked are handed on to the nodes that join later.
  if (api && cluster) {
    await publishClusterConfig(api, operation, signal);
    if (differs("dns", "imageRepository")) await refreshCoreDns(context, api, cluster);
    if (differs("kubeProxy", "imageRepository", "proxy")) await refreshKubeProxy(context, api, cluster);
  }
  await noteApplied(context);
};
