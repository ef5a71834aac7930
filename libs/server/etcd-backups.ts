import { randomUUID } from "node:crypto";
import { promisify } from "node:util";
import { deflateRaw, inflateRaw } from "node:zlib";
import type { Sql, TransactionSql } from "postgres";
import { EtcdBackup, EtcdBackupKeys } from "../api/index.js";
import type { KeyFiles } from "../model/kubernetes/key-files.js";
import { SnapshotCheck } from "../model/kubernetes/snapshot-check.js";
import { Keyring, keyIdOf } from "../secrets/keyring.js";

/** A backup's `record` is null until the whole snapshot has been stored and verified. */
type BackupRow = Readonly<{ id: string; cluster_uid: string; name: string; sealed_key: Buffer; record: Buffer | null }>;

type ListedRow = Readonly<{ record: Buffer; cluster_uid: string; cluster_name: string | null; expires_at?: Date }>;

/** What is stored beside a snapshot. */
export type Extras = Readonly<{ keyFiles?: KeyFiles; keepAfterDeletionMs?: number }>;

/** Selects the backups of deleted clusters. */
export type OrphanQuery = Readonly<{
  project: string;
  /** The cluster's name, or an empty string for any cluster. */
  name: string;
  /** Whether to include the backups of a deleted Project that had the same name. */
  ofEarlierProjects: boolean;
}>;

export type Expired = Readonly<{ cluster: Readonly<{ project: string; name: string; uid: string }>; backup: string }>;

export const KEEP_AFTER_DELETION_MS = 30 * 86_400_000;
const KEY_FILES_NAME = "key files";

export class DamagedBackupError extends Error {}

const compress = promisify(deflateRaw);
const expand = promisify(inflateRaw);
const keyName = ({ name, cluster_uid }: Pick<BackupRow, "name" | "cluster_uid">): string =>
  `the key of the etcd backup ${name} of ${cluster_uid}`;

function decodeListed({ record, cluster_uid, cluster_name, expires_at }: ListedRow): EtcdBackup {
  return { ...EtcdBackup.decode(record), cluster: cluster_name ?? "", clusterUid: cluster_uid, expiresAt: expires_at };
}

function orDamaged<T>(backup: string, what: string, attempt: () => T): T {
  try {
    return attempt();
  } catch (cause) {
    throw new DamagedBackupError(`the backup ${backup} is damaged: ${what}; use another`, { cause });
  }
}

/**
 * Stores snapshots of clusters' etcd in compressed and encrypted pieces. Each backup has a key of its own, which is
 * sealed with the master key, so rotating the master key rewrites only one small row for each backup.
 */
export class EtcdBackups {
  readonly #sql: Sql | TransactionSql;
  readonly #keyring: Keyring;

  constructor(sql: Sql | TransactionSql, keyring: Keyring) {
    this.#sql = sql;
    this.#keyring = keyring;
  }

  /** Lists a cluster's finished backups, newest first. */
  async list(clusterUid: string): Promise<EtcdBackup[]> {
    const rows = await this.#sql<ListedRow[]>`
      select record, cluster_uid, cluster_name from oakum.etcd_backups
      where cluster_uid = ${clusterUid} and record is not null order by started_at desc`;
    return rows.map(decodeListed);
  }

  /** Lists the backups whose cluster has been deleted, newest first. */
  async listOrphans({ project, name, ofEarlierProjects }: OrphanQuery): Promise<EtcdBackup[]> {
    const rows = await this.#sql<ListedRow[]>`
      select record, cluster_uid, cluster_name,
        coalesce(orphaned_at, clock_timestamp()) + keep_for_ms * interval '1 millisecond' as expires_at
      from oakum.etcd_backups b
      where b.project = ${project} and (${name} = '' or cluster_name = ${name}) and record is not null
        and not exists (select from oakum.resources where uid = b.cluster_uid)
        and (${ofEarlierProjects} or exists (select from oakum.resources where uid = b.project_uid))
      order by started_at desc`;
    return rows.map(decodeListed);
  }

  /**
   * Stores a whole snapshot, and verifies it by reading it back, or else stores nothing. It replaces an unfinished
   * attempt.
   */
  async write(
    clusterUid: string,
    draft: EtcdBackup,
    pieces: AsyncIterable<Buffer>,
    { keyFiles = {}, keepAfterDeletionMs = KEEP_AFTER_DELETION_MS }: Extras = {},
  ): Promise<EtcdBackup> {
    const sql = this.#sql;
    const id = randomUUID();
    const key = Keyring.generate();
    const takenAt = new Date();
    const place = { cluster_uid: clusterUid, name: draft.name };
    const row = { id, ...place, sealed_key: this.#keyring.seal(keyName(place), key), record: null };

    await sql`delete from oakum.etcd_backups where cluster_uid = ${clusterUid} and name = ${draft.name} and record is null`;
    await sql`insert into oakum.etcd_backups ${sql({ ...row, keep_for_ms: keepAfterDeletionMs })}`;
    try {
      await this.#nameOwners();
      const backupKey = this.#keyOf(row);
      const check = new SnapshotCheck();
      let position = 0;
      for await (const data of pieces) {
        check.add(data);
        const sealed = backupKey.seal(`piece ${position}`, await compress(data));
        await sql`insert into oakum.etcd_backup_pieces values (${id}, ${position}, ${sealed})`;
        position++;
      }
      const backup = { ...draft, takenAt, ...check.finish(), keyFiles: Object.keys(keyFiles).sort() };
      await this.#verify(row, backup);

      const record = Buffer.from(EtcdBackup.encode(backup).finish());
      const sealedFiles = backupKey.seal(
        KEY_FILES_NAME,
        Buffer.from(EtcdBackupKeys.encode({ files: keyFiles }).finish()),
      );
      const { count } = await sql`
        update oakum.etcd_backups set record = ${record}, sealed_files = ${sealedFiles} where id = ${id}`;
      if (count === 0) throw new Error("another try at this backup has taken over");
      return backup;
    } catch (error) {
      // If the database itself has failed, this fails too, and the sweep removes the row later.
      await sql`delete from oakum.etcd_backups where id = ${id}`.catch(() => undefined);
      throw error;
    }
  }

  /**
   * Yields the plain snapshot. It can still throw after the last piece, so the caller must use nothing before the end.
   */
  async *read(clusterUid: string, name: string): AsyncGenerator<Buffer> {
    const [row] = await this.#sql<BackupRow[]>`
      select * from oakum.etcd_backups where cluster_uid = ${clusterUid} and name = ${name}`;
    if (!row?.record) throw new DamagedBackupError(`the backup ${name} is gone; use another`);
    yield* this.#pieces(row, EtcdBackup.decode(row.record));
  }

  /** Reads the cluster's CAs and keys. The result is empty if the agent that took the backup sent none. */
  async readKeyFiles(clusterUid: string, name: string): Promise<KeyFiles> {
    const [row] = await this.#sql<(BackupRow & { sealed_files: Buffer | null })[]>`
      select * from oakum.etcd_backups where cluster_uid = ${clusterUid} and name = ${name}`;
    if (!row?.record) throw new DamagedBackupError(`the backup ${name} is gone; use another`);
    const sealed = row.sealed_files;
    if (sealed === null) return {};
    const plain = orDamaged(name, "its keys do not open", () => this.#keyOf(row).unsealBytes(KEY_FILES_NAME, sealed));
    return EtcdBackupKeys.decode(plain).files;
  }

  async remove(clusterUid: string, names: readonly string[]): Promise<void> {
    await this.#sql`
      delete from oakum.etcd_backups where cluster_uid = ${clusterUid} and name = any(${[...names]}::text[])`;
  }

  /** Records how long each cluster's backups outlive it. `durations` maps a cluster's uid to milliseconds. */
  async keepFor(durations: ReadonlyMap<string, number>): Promise<void> {
    await this.#sql`
      update oakum.etcd_backups set keep_for_ms = wanted.ms
      from unnest(${[...durations.keys()]}::text[], ${[...durations.values()]}::float8[]) as wanted (uid, ms)
      where cluster_uid = wanted.uid and keep_for_ms <> wanted.ms`;
  }

  /**
   * Removes unfinished backups that a dead hub left behind. Also removes, and returns, the expired backups of deleted
   * clusters.
   */
  async sweep(unfinishedForMs: number): Promise<Expired[]> {
    const sql = this.#sql;
    await this.#nameOwners();
    await sql`
      delete from oakum.etcd_backups
      where record is null and started_at < clock_timestamp() - ${unfinishedForMs}::float8 * interval '1 millisecond'`;
    await sql`
      update oakum.etcd_backups set orphaned_at = clock_timestamp()
      where orphaned_at is null and not exists (select from oakum.resources where uid = cluster_uid)`;
    const rows = await sql<{ project: string; name: string; uid: string; backup: string }[]>`
      delete from oakum.etcd_backups
      where orphaned_at + keep_for_ms * interval '1 millisecond' <= clock_timestamp()
      returning coalesce(project, '') as project, coalesce(cluster_name, '') as name, cluster_uid as uid, name as backup`;
    return rows.map(({ backup, ...cluster }) => ({ cluster, backup }));
  }

  /** Seals every backup's key with the current master key. Returns how many were sealed with another. */
  async resealKeys(): Promise<number> {
    const keyring = this.#keyring;
    const old = (await this.#keys()).filter((row) => keyIdOf(row.sealed_key) !== keyring.currentId);
    for (const row of old) {
      const sealed = keyring.seal(keyName(row), keyring.unseal(keyName(row), row.sealed_key));
      await this.#sql`update oakum.etcd_backups set sealed_key = ${sealed} where id = ${row.id}`;
    }
    return old.length;
  }

  /** Throws unless the master keys open every backup. */
  async requireKeys(): Promise<void> {
    for (const row of await this.#keys()) this.#keyOf(row);
  }

  /**
   * Fills in the project and cluster of every backup that lacks them, including those written by a hub of the previous
   * release.
   */
  async #nameOwners(): Promise<void> {
    await this.#sql`
      update oakum.etcd_backups b set project = c.project, project_uid = p.uid, cluster_name = c.name
      from oakum.resources c join oakum.resources p on p.kind = 'Project' and p.name = c.project
      where c.uid = b.cluster_uid and b.cluster_name is null`;
  }

  #keys(): Promise<BackupRow[]> {
    return this.#sql<BackupRow[]>`select id, cluster_uid, name, sealed_key, null as record from oakum.etcd_backups`;
  }

  #keyOf(row: BackupRow): Keyring {
    const key = this.#keyring.unseal(keyName(row), row.sealed_key);
    return new Keyring(() => key, keyName(row));
  }

  /** Reads a backup to its end, which throws if it is damaged. */
  async #verify(row: BackupRow, backup: EtcdBackup): Promise<void> {
    for await (const _piece of this.#pieces(row, backup)) {
      // Each piece is checked as it is read.
    }
  }

  async *#pieces(row: BackupRow, { size, sha256 }: EtcdBackup): AsyncGenerator<Buffer> {
    const backupKey = orDamaged(row.name, "its key does not open", () => this.#keyOf(row));
    const check = new SnapshotCheck();
    for (let position = 0; ; position++) {
      // Each piece has a query of its own, so that a slow reader does not hold a connection.
      const [piece] = await this.#sql<{ sealed: Buffer }[]>`
        select sealed from oakum.etcd_backup_pieces where backup_id = ${row.id} and position = ${position}`;
      if (piece === undefined) break;
      const name = `piece ${position}`;
      const data = await expand(
        orDamaged(row.name, `its ${name} does not open`, () => backupKey.unsealBytes(name, piece.sealed)),
      );
      check.add(data);
      yield data;
    }
    const found = orDamaged(row.name, "a piece is missing", () => check.finish());
    if (found.size !== size || found.sha256 !== sha256)
      throw new DamagedBackupError(`the backup ${row.name} is damaged: it differs from its record; use another`);
  }
}
