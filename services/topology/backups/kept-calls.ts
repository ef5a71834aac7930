// Lists, reads and deletes etcd backups. These calls also work after the backups' cluster has been deleted.
import { status as grpc } from "@grpc/grpc-js";
import type { Cluster, EtcdBackup } from "../../../libs/api/index.js";
import { DEFAULT_PROJECT, kinds, type Whole } from "../../../libs/api/kinds.js";
import { quote } from "../../../libs/base/text.js";
import { ApiError, failedPrecondition, invalidArgument } from "../../../libs/rpc/errors.js";
import type { Call } from "../../../libs/rpc/handlers.js";
import { DamagedBackupError, EtcdBackups } from "../../../libs/server/etcd-backups.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { checkedName, existingProject, getResource } from "../../../libs/server/resources/reads.js";
import type { NewEvent } from "../../../libs/store/writes.js";
import type { TopologyPart } from "../part.js";

export type KeptBackupCall = "listEtcdBackups" | "readEtcdBackup" | "readEtcdBackupKeys" | "deleteEtcdBackups";
type BackupQuery = Readonly<{ project: string; name: string; deleted: boolean }>;

type FoundBackups = Readonly<{
  items: EtcdBackup[];
  /** The cluster that `items` belong to. It is absent if they belong to deleted clusters. */
  cluster?: Whole<Cluster>;
  /** If the cluster exists, these are the backups of deleted clusters that had the same name. */
  earlier: EtcdBackup[];
}>;

export function requireKubernetes(cluster: Whole<Cluster>): Whole<Cluster> {
  if (cluster.spec.version !== "") return cluster;
  throw failedPrecondition("NOT_KUBERNETES", `${cluster.metadata.name} is not a Kubernetes cluster, so it has no etcd`);
}

/** Picks the backup of that name, or the newest if `wanted` is empty. */
function choose({ items, cluster, earlier }: FoundBackups, { name }: BackupQuery, wanted: string): EtcdBackup {
  const backup = items.find((each) => wanted === "" || each.name === wanted);
  if (backup) return backup;
  const lack = wanted ? `${name} has no backup ${quote(wanted)}` : `${name} has no backup`;
  const isEarlier = earlier.some((each) => wanted === "" || each.name === wanted);
  const remedy = isEarlier
    ? "a deleted cluster of that name has, and --deleted chooses its backups"
    : `\`oakum cluster backups ${name}${cluster ? "" : " --deleted"}\` lists them`;
  throw new ApiError(grpc.NOT_FOUND, "NOT_FOUND", `${lack}; ${remedy}`);
}

function eventAbout(query: BackupQuery, backup: EtcdBackup, reason: string, message: string): NewEvent {
  const project = query.project || DEFAULT_PROJECT;
  return {
    subject: { kind: kinds.cluster.name, project, name: backup.cluster, uid: backup.clusterUid },
    reason,
    message,
  };
}

function throwAsDataLoss(error: unknown): never {
  throw error instanceof DamagedBackupError ? new ApiError(grpc.DATA_LOSS, "DAMAGED", error.message) : error;
}

export function keptBackupCalls({ store, installation }: ServiceContext): TopologyPart<KeptBackupCall>["calls"] {
  const backups = new EtcdBackups(store.bulkSql, installation.keyring);

  async function find(query: BackupQuery, { rights }: Call): Promise<FoundBackups> {
    const project = checkedName("project", query.project || DEFAULT_PROJECT);
    const name = query.deleted && query.name === "" ? "" : checkedName("name", query.name);
    // A deleted project may have been someone else's, so only an installation admin sees its backups under the reused
    // name.
    const orphans = await backups.listOrphans({ project, name, ofEarlierProjects: rights.isInstallationAdmin });
    const exists = name !== "" && (await store.get(kinds.cluster, project, name)) !== undefined;
    if (orphans.length > 0 && (query.deleted || !exists)) return { items: orphans, earlier: [] };
    if (query.deleted) {
      await existingProject(store, project);
      return { items: [], earlier: [] };
    }
    const cluster = requireKubernetes(await getResource(store, kinds.cluster, query));
    return { items: await backups.list(cluster.metadata.uid), cluster, earlier: orphans };
  }

  /** Picks a backup, and records in the history who read it, since it holds all of the cluster's secrets. */
  async function chooseToRead(query: BackupQuery & { backup: string }, call: Call, what: string): Promise<EtcdBackup> {
    checkedName("name", query.name);
    const backup = choose(await find(query, call), query, query.backup);
    const event = eventAbout(query, backup, "BackupRead", `${backup.name}, ${what}`);
    await store.commit({ writes: [], events: [event], actor: call.actor });
    return backup;
  }

  return {
    listEtcdBackups: {
      access: "read",
      async handle(request, call) {
        const { items, earlier } = await find(request, call);
        return { items, ofDeletedClusters: earlier.length };
      },
    },
    readEtcdBackup: {
      access: "admin",
      async handle(request, call, send) {
        const { clusterUid, name } = await chooseToRead(request, call, "as a plain snapshot");
        try {
          for await (const data of backups.read(clusterUid, name)) {
            call.signal.throwIfAborted();
            await send({ data });
          }
        } catch (error) {
          throwAsDataLoss(error);
        }
      },
    },
    readEtcdBackupKeys: {
      access: "admin",
      async handle(request, call) {
        const { clusterUid, name } = await chooseToRead(request, call, "for the cluster's keys");
        return { files: await backups.readKeyFiles(clusterUid, name).catch(throwAsDataLoss) };
      },
    },
    deleteEtcdBackups: {
      access: "admin",
      async handle(request, call) {
        checkedName("name", request.name);
        if (request.backups.length === 0 || request.backups.includes(""))
          throw invalidArgument("backups", "must name each backup to delete");
        const found = await find(request, call);
        const toDelete = [...new Set(request.backups)].map((wanted) => choose(found, request, wanted));
        const restoring = found.cluster?.status.backup?.restore?.backup;
        if (toDelete.some(({ name }) => name === restoring))
          throw failedPrecondition("RESTORING", `${request.name} is being restored to ${restoring}; wait for its end`);

        const events = toDelete.map((backup) => eventAbout(request, backup, "BackupDeleted", backup.name));
        await store.commit({ writes: [], events, actor: call.actor });
        for (const { clusterUid, name } of toDelete) await backups.remove(clusterUid, [name]);
        return {};
      },
    },
  };
}
