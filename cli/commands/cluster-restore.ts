import { type EtcdRestore, TopologyServiceService } from "../../libs/api/index.js";
import type { Reason } from "../../libs/api/reasons.js";
import { isRolledBack } from "../../libs/model/kubernetes/restores.js";
import type { Connection } from "../../libs/rpc/client.js";
import { type ProjectOptions, withApi } from "../client/connect.js";
import { followBackups } from "../client/etcd-backups.js";
import { age } from "../output/columns.js";
import { print, requireConsent, tell, warn } from "../output/terminal.js";

/** The waits that bear on a restore. While etcd is down, the cluster has many others. */
const OF_A_RESTORE: readonly string[] = [
  "Restoring",
  "RestoreFailed",
  "OperationFailed",
  "AgentUnavailable",
  "Paused",
] satisfies Reason[];

type Options = ProjectOptions & Readonly<{ from?: string; yes?: boolean; abandon?: boolean; timeout: number }>;

async function start(connection: Connection, name: string, options: Options): Promise<EtcdRestore | undefined> {
  const topology = connection.stub(TopologyServiceService);
  const { project, from = "", yes } = options;
  const { backup, warnings } = await topology.restoreCluster({ project, name, backup: from, dryRun: true });
  tell(
    `${name} goes back to the backup ${backup?.name}, of Kubernetes ${backup?.version}, taken ${age(backup?.takenAt)} ago.`,
    "All that was written to its API since then is lost, and the API is down meanwhile.",
  );
  warn(warnings);
  if (!yes) await requireConsent(`Restore ${name}?`, "restored");
  // By name, so that what is restored is what was shown.
  return (await topology.restoreCluster({ project, name, backup: backup?.name ?? from, dryRun: false })).restore;
}

export function restoreCluster(cluster: string, options: Options): Promise<void> {
  const { project, abandon, timeout } = options;
  return withApi("cluster restore", async (_, connection) => {
    const own = abandon
      ? (await connection.stub(TopologyServiceService).abandonRestore({ project, name: cluster })).restore
      : await start(connection, cluster, options);
    const told = new Set<string>();
    const { lastRestore } = await followBackups(
      connection,
      { project, cluster },
      timeout,
      ({ restore }, { status }) => {
        if (restore?.id !== own?.id) return true;
        const restoreWaits = status.waits.filter(({ reason }) => OF_A_RESTORE.includes(reason));
        for (const { message } of restoreWaits) {
          if (!told.has(message)) tell(message);
          told.add(message);
        }
        return false;
      },
    );
    const isUndone = lastRestore !== undefined && isRolledBack(lastRestore);
    const outcome = isUndone
      ? `the restore is abandoned, and ${cluster} has the data that it had before`
      : `${cluster} is restored to the backup ${lastRestore?.backup}`;
    if (isUndone && !abandon) throw new Error(outcome);
    print(lastRestore?.abandonedIn && !isUndone ? `${outcome}, without the last steps` : outcome);
  });
}
