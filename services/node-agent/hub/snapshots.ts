// The hub's side of etcd backups.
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

/** `restoring` is the backup that the cluster is being put back to. */
type Grant = Readonly<{
  clusterUid: string;
  backup: EtcdBackup;
  keep: number;
  keepAfterDeletionMs: number;
  restoring: string | undefined;
}>;

/** Twice the most that etcd advises for its database. */
const MAX_BYTES = 16 * 1024 ** 3;
const MAX_KEY_FILE_BYTES = 256 * 1024;

/** A file that only a newer agent knows is left out, so that its backups are still kept. */
function knownKeyFiles(sent: KeyFiles): KeyFiles {
  const known = Object.entries(sent).filter(([name]) => KEY_FILES.includes(name));
  if (known.some(([, content]) => content.length > MAX_KEY_FILE_BYTES))
    throw invalidArgument("key_files", "a file has up to 256 KiB");
  return Object.fromEntries(known);
}

/** An agent reaches a backup only through an open Operation that its own cluster has given it. */
async function grantOf(store: Store, { caller }: Call, action: NodeAction, name: string): Promise<Grant> {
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
    const grant = (): Promise<Grant> => grantOf(store, call, NodeAction.SNAPSHOT, first.backup);
    async function* pieces(): AsyncGenerator<Buffer> {
      for (let { data } = first, size = data.length; data.length > 0; size += data.length) {
        if (data.length > PIECE_BYTES || size > MAX_BYTES)
          throw invalidArgument("data", "a piece has up to 512 KiB, and a snapshot up to 16 GiB");
        yield data;
        await send({ kept: false });
        ({ data } = await next());
      }
      // The operation may have been withdrawn meanwhile.
      await grant();
    }
    const { clusterUid, backup, keepAfterDeletionMs } = await grant();
    if (!(await backups.list(clusterUid)).some(({ name }) => name === backup.name))
      await backups.write(clusterUid, backup, pieces(), {
        keyFiles: knownKeyFiles(first.keyFiles),
        keepAfterDeletionMs,
      });

    const { keep, restoring } = await grant();
    const alike = (await backups.list(clusterUid)).filter(({ cause }) => cause === backup.cause);
    const surplus = alike.slice(Math.max(1, keep)).map(({ name }) => name);
    await backups.remove(
      clusterUid,
      surplus.filter((name) => name !== restoring),
    );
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
