import { join } from "node:path";
import { kinds } from "../../../libs/api/kinds.js";
import { UsageError } from "../../../libs/base/errors.js";
import { replaceFile } from "../../../libs/base/files.js";
import { listSome } from "../../../libs/base/text.js";
import { withServer } from "../../client/connect.js";
import { type ClusterAddress, saveSnapshot, takeBackup } from "../../client/etcd-backups.js";
import { getOne } from "../../client/resources.js";
import { waitUntilGone } from "../../client/wait.js";
import { requireConsent } from "../../output/prompts.js";
import { ensurePrivateFolder, requirePlainFile } from "../../output/save-file.js";
import { print, printNote } from "../../output/terminal.js";
import type { Client } from "../../sdk/client.js";
import type { ReleaseOptions } from "./command.js";

const KUBECONFIG_FILE = "admin.conf";
const SNAPSHOT_FILE = "etcd.db";
const MAX_HOSTS_SHOWN = 10;

/** The folder may hold a snapshot, which an earlier attempt leaves behind if it fails. */
async function prepareFolder(folder: string): Promise<void> {
  const existing = await ensurePrivateFolder(folder);
  if (existing.some((name) => name !== SNAPSHOT_FILE)) {
    throw new UsageError(`${folder} is not empty, and might hold another ${KUBECONFIG_FILE}; choose another with --to`);
  }
}

async function saveFreshSnapshot(
  client: Client,
  cluster: ClusterAddress,
  path: string,
  timeoutMs: number,
): Promise<void> {
  await requirePlainFile(path);
  const backup = await takeBackup(client, cluster, timeoutMs);
  await saveSnapshot(client.topology, cluster, backup.name, path);
}

export async function run(name: string, options: ReleaseOptions): Promise<void> {
  const { project, to: folder = `${name}-release`, yes, timeout: timeoutMs } = options;
  const kubeconfigPath = join(folder, KUBECONFIG_FILE);
  const snapshotPath = join(folder, SNAPSHOT_FILE);

  await withServer("release", async (client) => {
    const { system, topology } = client;
    const { hosts } = await topology.releaseCluster({ project, name, dryRun: true });
    const cluster = await getOne(system, kinds.cluster, project, name);
    printNote(
      `${listSome(hosts, MAX_HOSTS_SHOWN)} go on running, with no upgrades, renewals, repairs or backups by oakum.`,
    );
    if (!yes) await requireConsent(`Release ${name}?`, "released");

    await prepareFolder(folder);
    await saveFreshSnapshot(client, { project, name }, snapshotPath, timeoutMs);

    const { kubeconfig } = await topology.releaseCluster({ project, name, dryRun: false });
    await replaceFile(kubeconfigPath, kubeconfig);
    await waitUntilGone(system, kinds.cluster, project, cluster.metadata.uid, { timeoutMs });

    print(`Cluster ${name} released; its kubeconfig is ${kubeconfigPath}, and a snapshot of etcd ${snapshotPath}`);
    printNote("Each host is held, so its agent changes nothing. The package oakum-agent can be removed.");
  });
}
