import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { TopologyServiceService } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { messageOf, UsageError } from "../../libs/base/errors.js";
import { namesIn, replaceFile } from "../../libs/base/files.js";
import { listSome } from "../../libs/base/text.js";
import { type ProjectOptions, withApi } from "../client/connect.js";
import { saveFreshSnapshot } from "../client/etcd-backups.js";
import { getOne } from "../client/resources.js";
import { waitUntilGone } from "../client/wait.js";
import { print, requireConsent, tell } from "../output/terminal.js";

type Options = ProjectOptions & Readonly<{ to?: string; yes?: boolean; timeout: number }>;

async function prepareFolder(folder: string, kubeconfig: string): Promise<void> {
  await mkdir(folder, { recursive: true, mode: 0o700 }).catch((error: unknown) => {
    throw new UsageError(`cannot make ${folder}: ${messageOf(error)}`);
  });
  if ((await namesIn(folder)).some((name) => name !== "etcd.db"))
    throw new UsageError(`${folder} is not empty, and might hold another ${kubeconfig}; choose another with --to`);
}

export async function release(
  name: string,
  { project, to = `${name}-release`, yes, timeout: timeoutMs }: Options,
): Promise<void> {
  await withApi("release", async (api, connection) => {
    const topology = connection.stub(TopologyServiceService);
    const { hosts } = await topology.releaseCluster({ project, name, dryRun: true });
    const { uid } = (await getOne(api, kinds.cluster, project, name)).metadata;
    tell(`${listSome(hosts, 10)} go on running, with no upgrades, renewals, repairs or backups by oakum.`);
    if (!yes) await requireConsent(`Release ${name}?`, "released");

    await prepareFolder(to, "admin.conf");
    await saveFreshSnapshot(connection, { project, cluster: name }, join(to, "etcd.db"), timeoutMs);
    const { kubeconfig } = await topology.releaseCluster({ project, name, dryRun: false });
    await replaceFile(join(to, "admin.conf"), kubeconfig);
    await waitUntilGone(api, kinds.cluster, project, uid, { timeoutMs });
    print(
      `Cluster ${name} released; its kubeconfig is ${join(to, "admin.conf")}, and a snapshot of etcd ${join(to, "etcd.db")}`,
    );
    tell("Each host is held, so its agent changes nothing. The package oakum-agent can be removed.");
  });
}
