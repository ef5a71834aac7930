// The calls that start an etcd backup or a restore. They record the request, and the cluster's planner carries it out.
import { randomBytes } from "node:crypto";
import { status as grpc } from "@grpc/grpc-js";
import { BackupCause, type BackupStanding, type Cluster, type EtcdBackup } from "../../../libs/api/index.js";
import { kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { quote } from "../../../libs/base/text.js";
import { ApiError, failedPrecondition } from "../../../libs/rpc/errors.js";
import { EtcdBackups } from "../../../libs/server/etcd-backups.js";
import { PAUSED_AFTER_RESTORE } from "../../../libs/server/installation/restore.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { getResource } from "../../../libs/server/resources/reads.js";
import { retryConflicts } from "../../../libs/store/store.js";
import { type NewEvent, updateStatus } from "../../../libs/store/writes.js";
import { newAttempt, withBackupChange } from "../cluster/planner/etcd/standing.js";
import type { Member } from "../cluster/planner/facts/facts.js";
import { observe } from "../cluster/planner/facts/observe.js";
import { TOPOLOGY_KINDS } from "../cluster/snapshot-source.js";
import type { TopologyPart } from "../part.js";
import { World } from "../plan/world.js";
import { type KeptBackupCall, keptBackupCalls, requireKubernetes } from "./kept-calls.js";
import { abandoned, proposeRestore } from "./propose-restore.js";

type BackupCall = "backUpCluster" | "restoreCluster" | "abandonRestore" | KeptBackupCall;
type ClusterName = Readonly<{ project: string; name: string }>;

export function backupCalls(context: ServiceContext): TopologyPart<BackupCall>["calls"] {
  const { store, installation } = context;
  const backups = new EtcdBackups(store.sql, installation.keyring);

  async function clusterOf(request: ClusterName): Promise<Whole<Cluster>> {
    return requireKubernetes(await getResource(store, kinds.cluster, request));
  }

  /** Returns the cluster, or throws if its controller would not take up a backup or a restore now. */
  async function idleCluster(request: ClusterName): Promise<Whole<Cluster>> {
    const cluster = await clusterOf(request);
    const { name } = request;
    if (installation.isPaused) throw failedPrecondition("PAUSED", PAUSED_AFTER_RESTORE);
    if (cluster.metadata.deletingSince) throw failedPrecondition("DELETING", `${name} is being deleted`);
    if (cluster.spec.paused)
      throw failedPrecondition("PAUSED", `${name} is paused; run \`oakum resume ${name}\` first`);
    if (cluster.status.backup?.restore)
      throw failedPrecondition(
        "RESTORING",
        `${name} is being restored; wait for that, or give it up with \`oakum cluster restore ${name} --abandon\``,
      );
    return cluster;
  }

  async function backupOf({ metadata: { uid, name } }: Whole<Cluster>, wanted: string): Promise<EtcdBackup> {
    const backup = (await backups.list(uid)).find((each) => wanted === "" || each.name === wanted);
    if (backup) return backup;
    const message = wanted
      ? `${name} has no backup ${quote(wanted)}, and another cluster's would not fit its keys; \`oakum cluster backups ${name}\` lists its own`
      : `${name} has no backup; \`oakum cluster backup ${name}\` takes one`;
    throw new ApiError(grpc.NOT_FOUND, "NOT_FOUND", message);
  }

  async function machinesOf({ metadata: { project, name } }: Whole<Cluster>): Promise<readonly Member[]> {
    const { entries } = await store.snapshot(TOPOLOGY_KINDS, project);
    const snapshot = new World(entries, Date.now()).storedSnapshotOf(name);
    return snapshot ? observe(snapshot, Date.now()).members : [];
  }

  async function record(
    cluster: Whole<Cluster>,
    change: Partial<BackupStanding> | undefined,
    event: Omit<NewEvent, "subject">,
    actor: string,
  ): Promise<void> {
    const writes = change
      ? [updateStatus(kinds.cluster, cluster, { backup: withBackupChange(cluster.status.backup, change) })]
      : [];
    await store.commit({ writes, events: [{ ...event, subject: referenceTo(kinds.cluster, cluster) }], actor });
  }

  return {
    ...keptBackupCalls(context),
    backUpCluster: {
      access: "write",
      handle: (request, { actor }) =>
        retryConflicts(async () => {
          const cluster = await idleCluster(request);
          if (cluster.status.version === "")
            throw failedPrecondition(
              "NOT_INITIALISED",
              `${request.name} has no etcd yet; wait until its control plane is up`,
            );
          // A backup that is under way may have started before the change that the caller wants to keep.
          if (cluster.status.backup?.pending)
            throw failedPrecondition(
              "BACKING_UP",
              `a backup of ${request.name} is being taken; ask again when it has ended`,
            );
          const pending = newAttempt(cluster, BackupCause.REQUEST, Date.now());
          await record(cluster, { pending }, { reason: "BackupRequested", message: pending.name }, actor);
          return { backup: pending.name };
        }),
    },
    restoreCluster: {
      access: "admin",
      handle: (request, { actor }) =>
        retryConflicts(async () => {
          const cluster = await idleCluster(request);
          const backup = await backupOf(cluster, request.backup);
          const id = randomBytes(4).toString("hex");
          const proposal = proposeRestore(cluster, await machinesOf(cluster), backup, id, Date.now());
          if ("refusal" in proposal) throw failedPrecondition("CANNOT_RESTORE", proposal.refusal);
          const event = { reason: "RestoreRequested", message: `to the backup ${backup.name}`, warning: true };
          if (!request.dryRun) await record(cluster, { restore: proposal.restore }, event, actor);
          return { ...proposal, backup };
        }),
    },
    abandonRestore: {
      access: "admin",
      handle: (request, { actor }) =>
        retryConflicts(async () => {
          const cluster = await clusterOf(request);
          const running = cluster.status.backup?.restore;
          if (running === undefined) throw failedPrecondition("NOT_RESTORING", `${request.name} is not being restored`);
          const restore = abandoned(running, Date.now());
          const event = { reason: "RestoreAbandoned", message: `to the backup ${restore.backup}`, warning: true };
          if (restore !== running) await record(cluster, { restore }, event, actor);
          return { restore };
        }),
    },
  };
}
