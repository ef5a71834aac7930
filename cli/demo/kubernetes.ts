import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type Entry, isKind, kinds } from "../../libs/api/kinds.js";
import { UsageError } from "../../libs/base/errors.js";
import { untilAborted } from "../../libs/base/waiting.js";
import { readSources } from "../../libs/manifest/files.js";
import { readManifest } from "../../libs/manifest/manifest.js";
import { configPathIn } from "../client/config.js";
import { listAll } from "../client/connect.js";
import { manifestFrom, submit } from "../client/manifests.js";
import { waitForApplied } from "../client/wait.js";
import { describeChanges } from "../output/changes.js";
import { print, tell } from "../output/terminal.js";
import { type Cleanup, stopSignal } from "../server/cleanup.js";
import { ensureCloudImage } from "./cloud-image.js";
import { DemoInstallation } from "./installation.js";
import { DEMO, kubernetesManifest } from "./kubernetes-manifest.js";
import { prepareLibvirt } from "./libvirt.js";

export type KubernetesDemoOptions = Readonly<{
  dataDir?: string;
  once?: boolean;
  acceleration: boolean;
  with?: string[];
}>;

const PATIENCE_MS = { accelerated: 30 * 60_000, emulated: 180 * 60_000 };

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

export async function kubernetesDemo(options: KubernetesDemoOptions, cleanup: Cleanup): Promise<void> {
  const [signal, { acceleration }] = [stopSignal(), options];
  const given = await readSources(options.with ?? []);
  const replacements = (await readManifest(given, { partial: true })).entries.filter(isDemos);
  const provider = replacements.find((entry) => isKind(entry, kinds.provider))?.resource.spec;
  const libvirt = provider ? provider.libvirt : { uri: "qemu:///system", network: "default", acceleration };
  if (provider?.libvirt?.acceleration && !acceleration)
    throw new UsageError(
      `--no-acceleration cannot change your Provider ${DEMO}; set its libvirt.acceleration to false`,
    );

  const installation = await DemoInstallation.in(options.dataDir, cleanup);
  const guests = libvirt && (await prepareLibvirt(libvirt, cleanup));
  const facts = { acceleration, image: provider ? "" : await ensureCloudImage(signal), apiAddress: guests?.apiAddress };
  const path = join(installation.dataDir, `${DEMO}.yaml`);
  const replaced = replacements.map(({ kind }) => kind.name);
  await writeFile(path, kubernetesManifest(facts, replaced));
  const manifest = await manifestFrom([...(await readSources([path])), ...given], false);
  signal.throwIfAborted();

  await installation.run(guests?.gateway ?? "127.0.0.1", async (api) => {
    tell(`The plan for ${path}:`, ...describeChanges((await submit(manifest, api.plan)).changes), "");
    const timeoutMs = acceleration ? PATIENCE_MS.accelerated : PATIENCE_MS.emulated;
    await waitForApplied(api, (await submit(manifest, api.apply)).results, { timeoutMs, signal });
    const machines = (await listAll(api, kinds.machine, "default")).map(
      ({ metadata, status }) => `${metadata.name} ${status.simulated ? "(simulated)" : status.addresses[0]}`,
    );
    print(...machines, `${DEMO} is ready`);
    if (options.once) return;
    tell(...suggestions(installation.dataDir));
    await untilAborted(signal);
  });
}
