// `oakum demo --kubernetes`.

import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Machine, ProviderSpec } from "../../../libs/api/index.js";
import { type Entry, isKind, kinds, type Whole } from "../../../libs/api/kinds.js";
import { CONTROL_PLANE, GROUP_LABEL } from "../../../libs/api/labels.js";
import { UsageError } from "../../../libs/base/errors.js";
import { sleep, untilAborted } from "../../../libs/base/waiting.js";
import { readManifest } from "../../../libs/model/admission/read-manifest.js";
import type { NodePlatform } from "../../../libs/model/kubernetes/support.js";
import { readSources } from "../../../libs/model/manifest/files.js";
import type { Source } from "../../../libs/model/manifest/source.js";
import { applyAndWait, planManifest } from "../../client/apply.js";
import { checkManifest } from "../../client/manifests.js";
import { listAll } from "../../client/resources.js";
import { describeChanges } from "../../output/changes.js";
import { print, printNote } from "../../output/terminal.js";
import type { SystemApi } from "../../sdk/client.js";
import { configPathIn } from "../../sdk/config.js";
import { type Cleanup, stopSignal } from "../../server/cleanup.js";
import { ensureCloudImage } from "./cloud-image.js";
import type { DemoOptions } from "./command.js";
import { DemoInstallation } from "./installation.js";
import { DEMO_NAME, type GuestSettings, kubernetesManifest, PAGE_PORT } from "./kubernetes-manifest.js";
import { chooseVersion, containerdVersionOf } from "./kubernetes-version.js";
import { prepareLibvirt } from "./libvirt.js";
import { prepareLocalNodes } from "./local-nodes.js";
import { fetchPage } from "./pages.js";

/** Where the demo's machines will run. `listenHost` is an address of this machine that they can reach. */
type DemoEnvironment = Readonly<{ platform: NodePlatform; listenHost: string; guests?: GuestSettings }>;

/** What `--with` gives: the files, the kinds of the demo's resources that they replace, and their Provider if any. */
type UserManifests = Readonly<{
  sources: readonly Source[];
  replacedKinds: string[];
  provider: ProviderSpec | undefined;
}>;

const CLUSTER_TIMEOUT_MS = { accelerated: 30 * 60_000, emulated: 180 * 60_000 };
/** kube-proxy learns of a ready pod a moment after the cluster does, so fetching the page is retried for this long. */
const PAGE_TIMEOUT_MS = 60_000;
const PAGE_RETRY_MS = 500;
const UNKNOWN_PLATFORM: NodePlatform = { cgroupVersion: 0, containerdVersion: "" };

function replacesDemoResource({ resource }: Entry): boolean {
  return resource.metadata.name === DEMO_NAME && resource.metadata.project === "default";
}

/** Reads the files of `--with`, and refuses flags that could have no effect on the resources that they replace. */
async function readUserManifests(options: DemoOptions): Promise<UserManifests> {
  const sources = await readSources(options.with ?? []);
  const { entries } = await readManifest(sources, { partial: true });
  const replacements = entries.filter(replacesDemoResource);
  const replacedKinds = replacements.map(({ kind }) => kind.name);
  const provider = replacements.find((entry) => isKind(entry, kinds.provider))?.resource.spec;

  if (provider?.libvirt?.acceleration && !options.acceleration) {
    throw new UsageError(
      `--no-acceleration cannot change your Provider ${DEMO_NAME}; set its libvirt.acceleration to false`,
    );
  }
  if (options.kubernetesVersion && replacedKinds.includes(kinds.cluster.name)) {
    throw new UsageError(`--kubernetes-version cannot change your Cluster ${DEMO_NAME}; set its version`);
  }
  return { sources, replacedKinds, provider };
}

/**
 * Prepares this machine for the user's own Provider if there is one, and otherwise for the one that the flags choose.
 */
async function prepareEnvironment(
  { libvirt: wantsLibvirt, acceleration }: DemoOptions,
  userProvider: ProviderSpec | undefined,
  dataDir: string,
  cleanup: Cleanup,
  signal: AbortSignal,
): Promise<DemoEnvironment> {
  const defaultType = wantsLibvirt || !acceleration ? "libvirt" : "local";
  if ((userProvider?.type ?? defaultType) === "local") {
    return { platform: await prepareLocalNodes(dataDir, signal), listenHost: "127.0.0.1" };
  }

  if (userProvider === undefined) {
    const { gateway, apiAddress } = await prepareLibvirt(
      { uri: "qemu:///system", network: "default", acceleration },
      cleanup,
    );
    const image = await ensureCloudImage(signal);
    const platform = { cgroupVersion: 2, containerdVersion: containerdVersionOf("bookworm") };
    return { platform, listenHost: gateway, guests: { acceleration, apiAddress, image } };
  }

  if (userProvider.libvirt === undefined) return { platform: UNKNOWN_PLATFORM, listenHost: "127.0.0.1" };
  const { gateway, apiAddress } = await prepareLibvirt(userProvider.libvirt, cleanup);
  return { platform: UNKNOWN_PLATFORM, listenHost: gateway, guests: { acceleration, apiAddress, image: "" } };
}

/** The pod runs on the worker, so asking the control plane's host tests both the Service and the pod network. */
async function describePodPage(machines: readonly Whole<Machine>[], signal: AbortSignal): Promise<string> {
  const controlPlane = machines.find(({ metadata }) => metadata.labels[GROUP_LABEL] === CONTROL_PLANE);
  const url = `http://${controlPlane?.status.addresses[0]}:${PAGE_PORT}/`;
  const deadlineMs = Date.now() + PAGE_TIMEOUT_MS;

  for (;;) {
    try {
      const page = await fetchPage(url);
      return `${url} ${page.trimEnd()}`;
    } catch (error) {
      if (Date.now() > deadlineMs) throw error;
    }
    await sleep(PAGE_RETRY_MS, signal);
    signal.throwIfAborted();
  }
}

async function printReadyCluster(
  system: SystemApi,
  replacedKinds: readonly string[],
  signal: AbortSignal,
): Promise<void> {
  const machines = await listAll(system, kinds.machine, "default");
  for (const { metadata, status } of machines) {
    print(`${metadata.name} ${status.simulated ? "(simulated)" : status.addresses[0]}`);
  }
  print(`${DEMO_NAME} is ready`);

  // The page is an add-on of the demo's own class, so there may be none if the user has replaced the class or the
  // cluster.
  const usesDemoClass = replacedKinds.every((kind) => kind === kinds.provider.name);
  if (usesDemoClass && !machines[0]?.status.simulated) print(await describePodPage(machines, signal));
}

function printSuggestions(dataDir: string): void {
  const kubeconfig = join(dataDir, "kubeconfig");
  printNote(
    "",
    "Try these in another terminal:",
    `  export OAKUM_CONFIG=${configPathIn(dataDir)}`,
    `  npx oakum status ${DEMO_NAME}`,
    `  npx oakum kubeconfig ${DEMO_NAME} -f ${kubeconfig}`,
    `  kubectl --kubeconfig ${kubeconfig} get pods --all-namespaces`,
    "",
    "Ctrl-C removes everything.",
  );
}

export async function runKubernetesDemo(options: DemoOptions, cleanup: Cleanup): Promise<void> {
  const signal = stopSignal();
  const { sources, replacedKinds, provider } = await readUserManifests(options);
  const installation = await DemoInstallation.create(options.dataDir, cleanup);
  const { dataDir } = installation;
  const { platform, listenHost, guests } = await prepareEnvironment(options, provider, dataDir, cleanup, signal);

  const { version, note } = options.kubernetesVersion
    ? { version: options.kubernetesVersion, note: undefined }
    : chooseVersion(platform);
  if (note && !replacedKinds.includes(kinds.cluster.name)) printNote(note);

  const manifestPath = join(dataDir, `${DEMO_NAME}.yaml`);
  await writeFile(manifestPath, kubernetesManifest({ version, guests }, replacedKinds));
  const demoSources = await readSources([manifestPath]);
  const manifest = await checkManifest([...demoSources, ...sources], { partial: false });
  signal.throwIfAborted();

  await installation.run(listenHost, async (system) => {
    const { changes } = await planManifest(system, manifest);
    printNote(`The plan for ${manifestPath}:`, ...describeChanges(changes), "");

    const timeoutMs = options.acceleration ? CLUSTER_TIMEOUT_MS.accelerated : CLUSTER_TIMEOUT_MS.emulated;
    await applyAndWait(system, manifest, { timeoutMs, signal });
    await printReadyCluster(system, replacedKinds, signal);
    if (options.once) return;

    printSuggestions(dataDir);
    await untilAborted(signal);
  });
}
