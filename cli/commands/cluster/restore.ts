import type { Cluster, EtcdRestore } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";
import type { Reason } from "../../../libs/api/reasons.js";
import { isRolledBack } from "../../../libs/model/kubernetes/restores.js";
import { withServer } from "../../client/connect.js";
import { type ClusterAddress, waitForBackupStatus } from "../../client/etcd-backups.js";
import { age } from "../../output/columns.js";
import { requireConsent } from "../../output/prompts.js";
import { print, printNote, warn } from "../../output/terminal.js";
import type { SystemApi, TopologyApi } from "../../sdk/client.js";
import type { RestoreClusterOptions } from "./command.js";

/** The reasons of the waits that concern a restore. While etcd is down, the cluster has many other waits. */
const RESTORE_REASONS: readonly string[] = [
  "Restoring",
  "RestoreFailed",
  "OperationFailed",
  "AgentUnavailable",
  "Paused",
] satisfies Reason[];

/** Shows what a restore would lose, asks for confirmation, and starts it. */
async function startRestore(
  topology: TopologyApi,
  name: string,
  { project, from = "", yes }: RestoreClusterOptions,
): Promise<EtcdRestore | undefined> {
  const { backup, warnings } = await topology.restoreCluster({ project, name, backup: from, dryRun: true });
  printNote(
    `${name} goes back to the backup ${backup?.name}, of Kubernetes ${backup?.version}, taken ${age(backup?.takenAt)} ago.`,
    "All that was written to its API since then is lost, and the API is down meanwhile.",
  );
  warn(warnings);
  if (!yes) await requireConsent(`Restore ${name}?`, "restored");

  // The backup is named, so that the one that was shown is restored even if a newer one has been added.
  const { restore } = await topology.restoreCluster({ project, name, backup: backup?.name ?? from, dryRun: false });
  return restore;
}

/** Prints each new step until the restore is no longer in progress, and resolves to how it ended. */
async function followRestore(
  system: SystemApi,
  cluster: ClusterAddress,
  restoreId: string | undefined,
  timeoutMs: number,
): Promise<EtcdRestore | undefined> {
  const printed = new Set<string>();
  function printNewSteps({ status }: Whole<Cluster>): void {
    for (const { reason, message } of status.waits) {
      if (!RESTORE_REASONS.includes(reason) || printed.has(message)) continue;
      printed.add(message);
      printNote(message);
    }
  }

  const { lastRestore } = await waitForBackupStatus(system, cluster, timeoutMs, ({ restore }, current) => {
    const isInProgress = restore?.id === restoreId;
    if (isInProgress) printNewSteps(current);
    return !isInProgress;
  });
  return lastRestore;
}

export function restoreCluster(name: string, options: RestoreClusterOptions): Promise<void> {
  const { project, abandon, timeout } = options;
  return withServer("cluster restore", async ({ system, topology }) => {
    const restore = abandon
      ? (await topology.abandonRestore({ project, name })).restore
      : await startRestore(topology, name, options);
    const ended = await followRestore(system, { project, name }, restore?.id, timeout);

    if (ended !== undefined && isRolledBack(ended)) {
      const outcome = `the restore is abandoned, and ${name} has the data that it had before`;
      if (!abandon) throw new Error(outcome);
      print(outcome);
    } else {
      const caveat = ended?.abandonedIn ? ", without the last steps" : "";
      print(`${name} is restored to the backup ${ended?.backup}${caveat}`);
    }
  });
}
