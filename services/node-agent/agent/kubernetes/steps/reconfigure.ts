// Applies new settings to a running node, and restores the old ones if the node does not come up with them.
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
import { KUBELET_PATCH, writeClassFiles } from "../kubeadm/node-files.js";
import { readApplied, recordApplied } from "../kubeadm/node-notes.js";
import { ensureSocketAnnotation } from "../kubeadm/socket-annotation.js";
import {
  COMPONENTS,
  type ComponentName,
  type ComponentProcesses,
  componentProcesses,
  isControlPlane,
  manifestPath,
  mountsAnyOf,
  touchManifest,
  untilRestarted,
} from "../kubeadm/static-pods.js";
import { changedFiles, dropSavedFiles, restoreFiles, saveFiles } from "../kubeadm/undo.js";
import type { NodeStep, StepContext } from "../step.js";

/** Says whether any of these parts of the settings differs from what the node has. */
type Differs = (...parts: (keyof Bootstrap | "proxy")[]) => boolean;

/** One change of a node's settings. `cluster` is the new ClusterConfiguration, which only the control plane has. */
type SettingsChange = Readonly<{ previous: Bootstrap; differs: Differs; cluster: Document | undefined }>;

/** For each component, its part of the settings and the phase of `kubeadm init` that writes its manifest. */
const PHASES: Readonly<Record<ComponentName, Readonly<{ part: keyof Bootstrap; phase: readonly string[] }>>> = {
  etcd: { part: "etcd", phase: ["etcd", "local"] },
  "kube-apiserver": { part: "apiServer", phase: ["control-plane", "apiserver"] },
  "kube-controller-manager": { part: "controllerManager", phase: ["control-plane", "controller-manager"] },
  "kube-scheduler": { part: "scheduler", phase: ["control-plane", "scheduler"] },
};

const servingFiles = ({ places }: StepContext): string[] =>
  ["apiserver.crt", "apiserver.key"].map((name) => join(places.folder, "pki", name));

/** Lists every file that a change of settings can touch. */
function settingsFiles(context: StepContext): string[] {
  const manifests = COMPONENTS.map((name) => manifestPath(context.places, name));
  const own = Object.keys(context.operation.bootstrap?.files ?? {});
  return [...own, ...servingFiles(context), KUBELET_PATCH, KUBELET_CONFIG, KUBELET_FLAGS, ...manifests];
}

/** Restarts whatever reads the changed files, and waits until it is healthy. */
async function restartAffected(
  context: StepContext,
  changed: readonly string[],
  before: ComponentProcesses,
): Promise<void> {
  const { places, operation } = context;
  // The kubelet also reads any file whose path appears in its settings.
  const kubeletSettings = JSON.stringify([operation.bootstrap?.kubelet, operation.bootstrap?.kubeletExtraArgs]);
  const isReadByKubelet = (path: string): boolean =>
    path === KUBELET_CONFIG || path === KUBELET_FLAGS || kubeletSettings.includes(path);
  if (changed.some(isReadByKubelet)) await restartKubelet(context);

  // The API server reloads its serving certificate by itself.
  const needRestart = changed.filter((path) => !servingFiles(context).includes(path));
  const restarted: ComponentName[] = [];
  for (const name of isControlPlane(places) ? COMPONENTS : []) {
    if (changed.includes(manifestPath(places, name))) {
      restarted.push(name);
    } else if (await mountsAnyOf(places, name, needRestart)) {
      await touchManifest(places, name);
      restarted.push(name);
    }
  }

  await untilRestarted(context, restarted, before);
  // The other components are unhealthy while etcd is away, so after its restart all of them are checked.
  if (restarted.includes("etcd")) await untilRestarted(context, COMPONENTS, new Map());
}

async function undo(context: StepContext): Promise<void> {
  const before = await componentProcesses();
  const restored = await restoreFiles(context.places);
  await restartAffected(context, restored, before);
  await dropSavedFiles(context.places);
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
    const { part, phase } = PHASES[name];
    if (differs(part, "imageRepository", "featureGates") || (name !== "etcd" && differs("proxy")))
      await runKubeadm(context, { args: ["init", "phase", ...phase], config });
  }
}

/** Writes the new settings and restarts what reads them. If the node does not come up, it restores the old files. */
async function applyOrUndo(context: StepContext, { previous, differs, cluster }: SettingsChange): Promise<void> {
  const { places, signal } = context;
  await saveFiles(places, settingsFiles(context));
  const before = await componentProcesses();
  try {
    await writeClassFiles(context);
    if (differs("kubelet"))
      await runKubeadm(context, { args: ["upgrade", "node", "phase", "kubelet-config", `--patches=${PATCHES}`] });
    if (differs("kubeletExtraArgs")) await writeKubeletFlags(context, previous);
    if (cluster) await writeManifests(context, previous, differs, cluster);
    await restartAffected(context, await changedFiles(places), before);
  } catch (error) {
    signal.throwIfAborted();
    const undoFailure = await undo(context).then(
      () => "",
      (undoError: unknown) => `; and as it was before, ${messageOf(undoError)}`,
    );
    throw new Error(`${UNDONE}${messageOf(error)}${undoFailure}`);
  }
  await dropSavedFiles(places);
}

export const reconfigure: NodeStep = async (given) => {
  const { places, proxyEnvironment, signal } = given;
  // An earlier attempt may have been interrupted halfway.
  await undo(given);

  // The node's own note wins, because the planner may never have learned that an earlier change succeeded.
  const applied = await readApplied(places);
  const previous = (applied ? applied.operation.bootstrap : given.operation.previousBootstrap) ?? Bootstrap.create();
  const operation = { ...given.operation, previousBootstrap: previous };
  const context = { ...given, operation };
  const { bootstrap = Bootstrap.create() } = operation;
  const proxyDiffers = applied !== undefined && !deepEqual(applied.proxyEnvironment, proxyEnvironment);
  const differs: Differs = (...parts) =>
    parts.some((part) => (part === "proxy" ? proxyDiffers : !deepEqual(previous[part], bootstrap[part])));

  const api = isControlPlane(places) ? await apiServerAt(places) : undefined;
  const cluster = api && new KubeadmConfig(operation).cluster(await readClusterConfig(api, signal));
  if (differs("kubelet")) await ensureSocketAnnotation(context);
  await applyOrUndo(context, { previous, differs, cluster });

  // Only settings that have worked are handed on to the nodes that join later.
  if (api && cluster) {
    await publishClusterConfig(api, operation, signal);
    if (differs("dns", "imageRepository")) await refreshCoreDns(context, api, cluster);
    if (differs("kubeProxy", "imageRepository", "proxy")) await refreshKubeProxy(context, api, cluster);
  }
  await recordApplied(context);
};
