// Finds what has been edited by hand on a node, and would be lost in kubeadm's next upgrade. It changes nothing.
import { cp, mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { deepEqual } from "fast-equals";
import { parseAddress } from "../../../../../libs/base/address.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { readJson, readText, unlessMissing } from "../../../../../libs/base/files.js";
import { tryRun } from "../../../../../libs/base/programs.js";
import type { NodeEdits } from "../../../../../libs/model/kubernetes/description.js";
import { KUBEADM_PLACES, kubeletApi, type NodePlaces, ownServerUrl, readYaml } from "../clients/places.js";
import { readClusterConfig, readSetting, versionIn } from "../kubeadm/cluster-config.js";
import { kubeletDifferences, podDifferences } from "../kubeadm/differences.js";
import { causeIn } from "../kubeadm/kubeadm.js";
import { asFile, CRI_SOCKET, type Document, KubeadmConfig, PATCHES } from "../kubeadm/kubeadm-config.js";
import { KUBELET_PATCH } from "../kubeadm/node-files.js";
import { COMPONENTS, isControlPlane, manifestPath } from "../kubeadm/static-pods.js";
import type { NodeStep, StepContext } from "../step.js";

type StoredConfigs = Readonly<{ cluster: Document; kubelet: Document }>;

/** kubeadm insists on an API server's address, even where it writes only a kubelet's file. */
const UNUSED_ENDPOINT = "https://192.0.2.1:6443";

const patchesOn = ({ folder }: NodePlaces): string => join(folder, basename(PATCHES));

/** Reads the configurations in the cluster that an upgrade would work from. */
async function readStored({ places, signal }: StepContext): Promise<StoredConfigs> {
  const api = await kubeletApi(places);
  const cluster = await readClusterConfig(api, signal);
  // Before 1.24 the ConfigMap had the minor in its name.
  const olderName = `kubelet-config-${versionIn(cluster).split(".", 2).join(".")}`;
  const kubelet =
    (await readSetting(api, ["kubelet-config", "kubelet"], signal)) ??
    (await readSetting(api, [olderName, "kubelet"], signal));
  if (kubelet === undefined) throw new Error("the ConfigMap kube-system/kubelet-config is missing; put it back");
  return { cluster, kubelet };
}

/** Builds the configuration for the node's own kubeadm, whose version the operation carries. */
async function configFor({ places, operation }: StepContext, { cluster, kubelet }: StoredConfigs): Promise<string> {
  const { apiVersion } = new KubeadmConfig(operation).init();
  const url = isControlPlane(places) ? await ownServerUrl(places) : UNUSED_ENDPOINT;
  const { host, port } = parseAddress(url.replace("https://", ""));
  const init = {
    apiVersion,
    kind: "InitConfiguration",
    localAPIEndpoint: { advertiseAddress: host, bindPort: port },
    nodeRegistration: { name: operation.node, criSocket: CRI_SOCKET },
    patches: { directory: PATCHES },
  };
  // A worker's kubeadm may be too old to read the cluster's configuration, and its kubelet needs none of that.
  const workerCluster = { apiVersion, kind: "ClusterConfiguration", kubernetesVersion: `v${operation.version}` };
  return asFile(init, isControlPlane(places) ? cluster : workerCluster, kubelet);
}

/** Has kubeadm write the node's files below `root`. It chroots there first, so it cannot reach the host or systemd. */
async function writeExpected(context: StepContext, stored: StoredConfigs, root: string): Promise<void> {
  const { places, signal } = context;
  await writeFile(join(root, "kubeadm.yaml"), await configFor(context, stored));
  await mkdir(join(root, PATCHES), { recursive: true });
  await unlessMissing(cp(patchesOn(places), join(root, PATCHES), { recursive: true, dereference: true }));

  const phases = [["kubelet-start"]];
  if (isControlPlane(places)) phases.push(["control-plane", "all"], ["etcd", "local"]);
  for (const phase of phases) {
    const args = ["init", "phase", ...phase, "--config=/kubeadm.yaml", `--rootfs=${root}`];
    const { code, stderr } = await tryRun([places.kubeadm, ...args], { signal });
    if (code !== 0) throw new Error(`kubeadm failed: ${causeIn(stderr)}`);
  }
}

async function readDocument(path: string): Promise<Document> {
  try {
    return (await readYaml<Document | null>(path)) ?? {};
  } catch (error) {
    // Only the first line of the parser's message is kept, because the others quote the file.
    throw new Error(`cannot read ${path}: ${messageOf(error).split(/:?\n/)[0]}`, { cause: error });
  }
}

async function compare(places: NodePlaces, stored: StoredConfigs, root: string): Promise<NodeEdits["edits"]> {
  /** Reads a file of the node, and the one that kubeadm has written in its place below `root`. */
  const read = (pathIn: (places: NodePlaces) => string): Promise<[Document, Document]> =>
    Promise.all([readDocument(pathIn(places)), readDocument(join(root, pathIn(KUBEADM_PLACES)))]);
  const edits = [];
  for (const name of isControlPlane(places) ? COMPONENTS : []) {
    const [found, expected] = await read((each) => manifestPath(each, name));
    edits.push({ file: `${name}.yaml`, settings: podDifferences(found, expected) });
  }
  const [found, expected] = await read(({ kubeletConfig }) => kubeletConfig);
  edits.push({ file: "the kubelet's config.yaml", settings: kubeletDifferences(found, expected, stored.kubelet) });
  return edits.filter(({ settings }) => settings.length > 0);
}

/** Reads the kubelet settings that the node's class had before a release, without oakum's defaults for containers. */
async function earlierKubeletSettings({ places, operation }: StepContext): Promise<Document> {
  const patch = (await readJson<Document>(join(patchesOn(places), basename(KUBELET_PATCH)))) ?? {};
  const builtIn = operation.bootstrap?.kubelet ?? {};
  return Object.fromEntries(Object.entries(patch).filter(([name, value]) => !deepEqual(value, builtIn[name])));
}

/** The output is a `NodeEdits` as JSON. */
export const findEdits: NodeStep = async (context) => {
  const root = await mkdtemp(join(tmpdir(), "oakum-kubeadm-"));
  let found: NodeEdits;
  try {
    const stored = await readStored(context);
    await writeExpected(context, stored, root);
    found = {
      edits: await compare(context.places, stored, root),
      kubelet: await earlierKubeletSettings(context),
      usesProxy: /name: "?https?_proxy\b/i.test((await readText(manifestPath(context.places, "kube-apiserver"))) ?? ""),
    };
  } catch (error) {
    context.signal.throwIfAborted();
    // The failure goes into the output, which is encrypted, because kubeadm may quote a value and viewers can read
    // errors.
    found = { edits: [], kubelet: {}, failure: messageOf(error) };
  } finally {
    await rm(root, { recursive: true, force: true });
  }
  return JSON.stringify(found);
};
