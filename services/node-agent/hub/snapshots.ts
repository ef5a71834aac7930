// The hub's side of etcd backups: it stores the snapshots that agents send, and sends them back for a restore.
import { status } from "@grpc/grpc-js";
import {
  type EtcdBackup,
  type HubServiceService,
  NodeAction,
  RestorePhase,
  type SendSnapshotRequest,
  type SendSnapshotResponse,
  type SnapshotTask,
} from "../../../libs/api/index.js";
import { kinds } from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../../libs/api/labels.js";
import { quote } from "../../../libs/base/text.js";
import { KEY_FILES, type KeyFiles } from "../../../libs/model/kubernetes/key-files.js";
import { PIECE_BYTES } from "../../../libs/model/kubernetes/snapshot-check.js";
import { ApiError, invalidArgument } from "../../../libs/rpc/errors.js";
import type { Call, Handlers, Send } from "../../../libs/rpc/handlers.js";
import { EtcdBackups } from "../../../libs/server/etcd-backups.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import type { Store } from "../../../libs/store/store.js";
import { keepAfterDeletionMs } from "./backup-sweeper.js";
import { hostOfAgent } from "./public/enrolment.js";

/** What an agent's open Operation entitles it to. */
type SnapshotGrant = Readonly<{
  clusterUid: string;
  backup: EtcdBackup;
  /** How many backups with the same cause are kept. */
  keep: number;
  keepAfterDeletionMs: number;
  /** The backup that the cluster is being restored to, which must not be pruned. */
  restoring: string | undefined;
}>;

/** This is twice the largest size that etcd recommends for its database. */
const MAX_BYTES = 16 * 1024 ** 3;
const MAX_KEY_FILE_BYTES = 256 * 1024;

/** Drops the key files that this hub does not know, so that the backups of a newer agent are still accepted. */
function knownKeyFiles(sent: KeyFiles): KeyFiles {
  const known = Object.entries(sent).filter(([name]) => KEY_FILES.includes(name));
  if (known.some(([, content]) => content.length > MAX_KEY_FILE_BYTES))
    throw invalidArgument("key_files", "a file has up to 256 KiB");
  return Object.fromEntries(known);
}

/**
 * An agent may reach a backup only through an open Operation that its own cluster has given it. Otherwise this throws.
 */
async function grantOf(store: Store, { caller }: Call, action: NodeAction, name: string): Promise<SnapshotGrant> {
  const host = (await hostOfAgent(store, caller)).metadata;
  const cluster = await store.get(kinds.cluster, host.project, host.labels[CLUSTER_LABEL] ?? "");
  const isNeeded = ({ backup, phase }: SnapshotTask): boolean =>
    backup?.name === name && (action === NodeAction.SNAPSHOT || phase === RestorePhase.PREPARE);
  for (const { metadata, spec, status } of await store.all(kinds.operation, host.project)) {
    const task = spec.node?.action === action && spec.host === host.name ? spec.node.snapshot : undefined;
    if (!task?.backup || !isNeeded(task) || status.finishedAt) continue;
    if (cluster === undefined || metadata.owner?.uid !== cluster.metadata.uid) continue;
    const restoring = cluster.status.backup?.restore?.backup;
    return {
      clusterUid: cluster.metadata.uid,
      backup: task.backup,
      keep: task.keep,
      keepAfterDeletionMs: keepAfterDeletionMs(cluster),
      restoring,
    };
  }
  const message = `${host.name} has no open operation for the backup ${quote(name)}`;
  throw new ApiError(status.PERMISSION_DENIED, "NO_OPERATION", message);
}

export function snapshotCalls({
  store,
  installation,
}: ServiceContext): Pick<Handlers<typeof HubServiceService>, "sendSnapshot" | "fetchSnapshot"> {
  const backups = new EtcdBackups(store.bulkSql, installation.keyring);

  /** Removes the oldest backups that have the same cause as the new one, beyond the number to keep. */
  async function prune({ clusterUid, backup, keep, restoring }: SnapshotGrant): Promise<void> {
    const all = await backups.list(clusterUid);
    const sameCause = all.filter(({ cause }) => cause === backup.cause);
    const surplus = sameCause.slice(Math.max(1, keep)).map(({ name }) => name);
    await backups.remove(
      clusterUid,
      surplus.filter((name) => name !== restoring),
    );
  }

  async function receive(
    requests: AsyncIterable<SendSnapshotRequest>,
    call: Call,
    send: Send<SendSnapshotResponse>,
  ): Promise<void> {
    const messages = requests[Symbol.asyncIterator]();
    const next = async (): Promise<SendSnapshotRequest> => {
      const { done, value } = await messages.next();
      if (done) throw new ApiError(status.CANCELLED, "CUT_SHORT", "the snapshot was not sent to its end");
      return value;
    };
    const first = await next();
    const grant = (): Promise<SnapshotGrant> => grantOf(store, call, NodeAction.SNAPSHOT, first.backup);

    // The agent sends a piece, waits for its acknowledgement, and ends with an empty piece.
    async function* pieces(): AsyncGenerator<Buffer> {
      let totalBytes = 0;
      for (let piece = first; piece.data.length > 0; piece = await next()) {
        totalBytes += piece.data.length;
        if (piece.data.length > PIECE_BYTES || totalBytes > MAX_BYTES)
          throw invalidArgument("data", "a piece has up to 512 KiB, and a snapshot up to 16 GiB");
        yield piece.data;
        await send({ kept: false });
      }
      // The Operation may have been withdrawn meanwhile, and then the backup must not be completed.
      await grant();
    }

    const { clusterUid, backup, keepAfterDeletionMs } = await grant();
    // An agent that lost its connection may send a backup again that is stored already.
    const isStored = (await backups.list(clusterUid)).some(({ name }) => name === backup.name);
    if (!isStored)
      await backups.write(clusterUid, backup, pieces(), {
        keyFiles: knownKeyFiles(first.keyFiles),
        keepAfterDeletionMs,
      });

    await prune(await grant());
    await send({ kept: true });
  }

  return {
    sendSnapshot: { access: "agent", handle: receive },
    fetchSnapshot: {
      access: "agent",
      async handle({ backup }, call, send) {
        const { clusterUid } = await grantOf(store, call, NodeAction.RESTORE, backup);
        for await (const data of backups.read(clusterUid, backup)) {
          call.signal.throwIfAborted();
          await send({ data });
        }
      },
    },
  };
}
