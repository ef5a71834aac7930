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
import { manifestFrom, submit } from "../../client/manifests.js";
import { listAll } from "../../client/resources.js";
import { waitForApplied } from "../../client/wait.js";
import { describeChanges } from "../../output/changes.js";
import { print, tell } from "../../output/terminal.js";
import { configPathIn } from "../../sdk/config.js";
import { type Cleanup, stopSignal } from "../../server/cleanup.js";
import { ensureCloudImage } from "./cloud-image.js";
import { DemoInstallation } from "./installation.js";
import { DEMO, type Guests, kubernetesManifest, PAGE_PORT } from "./kubernetes-manifest.js";
import { chooseVersion, containerdOf } from "./kubernetes-version.js";
import { prepareLibvirt } from "./libvirt.js";
import { prepareLocalNodes } from "./local-nodes.js";
import { fetchPage } from "./pages.js";

export type KubernetesDemoOptions = Readonly<{
  dataDir?: string;
  once?: boolean;
  libvirt?: boolean;
  acceleration: boolean;
  kubernetesVersion?: string;
  with?: string[];
}>;

/** Where the machines will run. `listenOn` is an address of this machine that they can reach. */
type Ground = Readonly<{ platform: NodePlatform; listenOn: string; guests?: Guests }>;

const PATIENCE_MS = { accelerated: 30 * 60_000, emulated: 180 * 60_000 };
/** kube-proxy learns of a ready pod a moment after the cluster does. */
const PAGE_PATIENCE_MS = 60_000;
const UNKNOWN_PLATFORM: NodePlatform = { cgroupVersion: 0, containerdVersion: "" };

const isDemos = ({ resource: { metadata } }: Entry): boolean =>
  metadata.name === DEMO && metadata.project === "default";

function suggestions(dataDir: string): string[] {
  const kubeconfig = join(dataDir, "kubeconfig");
  return [
    "",
    "Try these in another terminal:",
    `  export OAKUM_CONFIG=${configPathIn(dataDir)}`,
    `  npx oakum status ${DEMO}`,
    `  npx oakum kubeconfig ${DEMO} -f ${kubeconfig}`,
    `  kubectl --kubeconfig ${kubeconfig} get pods --all-namespaces`,
    "",
    "Ctrl-C removes everything.",
  ];
}

/** `provider` is the user's own, if they have given one. */
async function prepareGround(
  { libvirt: wantsLibvirt, acceleration }: KubernetesDemoOptions,
  provider: ProviderSpec | undefined,
  dataDir: string,
  cleanup: Cleanup,
  signal: AbortSignal,
): Promise<Ground> {
  const type = provider?.type ?? (wantsLibvirt || !acceleration ? "libvirt" : "local");
  if (type === "local") return { platform: await prepareLocalNodes(dataDir, signal), listenOn: "127.0.0.1" };
  const libvirt = provider ? provider.libvirt : { uri: "qemu:///system", network: "default", acceleration };
  if (libvirt === undefined) return { platform: UNKNOWN_PLATFORM, listenOn: "127.0.0.1" };

  const { gateway, apiAddress } = await prepareLibvirt(libvirt, cleanup);
  return {
    platform: provider ? UNKNOWN_PLATFORM : { cgroupVersion: 2, containerdVersion: containerdOf("bookworm") },
    listenOn: gateway,
    guests: { acceleration, apiAddress, image: provider ? "" : await ensureCloudImage(signal) },
  };
}

/** The pod is on the worker, so asking the control plane's host takes the Service and the pod network. */
async function describePage(machines: readonly Whole<Machine>[], signal: AbortSignal): Promise<string> {
  const machine = machines.find(({ metadata }) => metadata.labels[GROUP_LABEL] === CONTROL_PLANE);
  const url = `http://${machine?.status.addresses[0]}:${PAGE_PORT}/`;
  const deadlineMs = Date.now() + PAGE_PATIENCE_MS;
  for (;;) {
    try {
      return `${url} ${(await fetchPage(url)).trimEnd()}`;
    } catch (error) {
      if (Date.now() > deadlineMs) throw error;
      await sleep(500, signal);
      signal.throwIfAborted();
    }
  }
}

export async function kubernetesDemo(options: KubernetesDemoOptions, cleanup: Cleanup): Promise<void> {
  const signal = stopSignal();
  const given = await readSources(options.with ?? []);
  const replacements = (await readManifest(given, { partial: true })).entries.filter(isDemos);
  const replaced = replacements.map(({ kind }) => kind.name);
  const provider = replacements.find((entry) => isKind(entry, kinds.provider))?.resource.spec;
  if (provider?.libvirt?.acceleration && !options.acceleration)
    throw new UsageError(
      `--no-acceleration cannot change your Provider ${DEMO}; set its libvirt.acceleration to false`,
    );
  if (options.kubernetesVersion && replaced.includes(kinds.cluster.name))
    throw new UsageError(`--kubernetes-version cannot change your Cluster ${DEMO}; set its version`);

  const installation = await DemoInstallation.in(options.dataDir, cleanup);
  const { platform, listenOn, guests } = await prepareGround(options, provider, installation.dataDir, cleanup, signal);
  const { version, note } = options.kubernetesVersion
    ? { version: options.kubernetesVersion, note: undefined }
    : chooseVersion(platform);
  if (note && !replaced.includes(kinds.cluster.name)) tell(note);
  const path = join(installation.dataDir, `${DEMO}.yaml`);
  await writeFile(path, kubernetesManifest({ version, guests }, replaced));
  const manifest = await manifestFrom([...(await readSources([path])), ...given], false);
  signal.throwIfAborted();

  await installation.run(listenOn, async (api) => {
    tell(`The plan for ${path}:`, ...describeChanges((await submit(manifest, api.plan)).changes), "");
    const timeoutMs = options.acceleration ? PATIENCE_MS.accelerated : PATIENCE_MS.emulated;
    await waitForApplied(api, (await submit(manifest, api.apply)).results, { timeoutMs, signal });
    const machines = await listAll(api, kinds.machine, "default");
    const lines = machines.map(
      ({ metadata, status }) => `${metadata.name} ${status.simulated ? "(simulated)" : status.addresses[0]}`,
    );
    print(...lines, `${DEMO} is ready`);
    // The page is an add-on of the demo's own class.
    const hasPage = replaced.every((kind) => kind === kinds.provider.name) && !machines[0]?.status.simulated;
    if (hasPage) print(await describePage(machines, signal));
    if (options.once) return;
    tell(...suggestions(installation.dataDir));
    await untilAborted(signal);
  });
}
