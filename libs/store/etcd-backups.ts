import { randomUUID } from "node:crypto";
import { promisify } from "node:util";
import { deflateRaw, inflateRaw } from "node:zlib";
import type { Sql, TransactionSql } from "postgres";
import { EtcdBackup } from "../api/index.js";
import { SnapshotCheck } from "../kubernetes/snapshot-check.js";
import { Keyring, keyIdOf } from "../secrets/keyring.js";

type Row = Readonly<{ id: string; cluster_uid: string; name: string; sealed_key: Buffer; record: Buffer | null }>;

export class DamagedBackupError extends Error {}

const [compress, expand] = [promisify(deflateRaw), promisify(inflateRaw)];
const keyName = ({ name, cluster_uid }: Pick<Row, "name" | "cluster_uid">): string =>
  `the key of the etcd backup ${name} of ${cluster_uid}`;

/**
 * Snapshots of clusters' etcd, in compressed and sealed pieces. Each has a key of its own, which the master key seals,
 * so a rotation rewrites one small row for each.
 */
export class EtcdBackups {
  readonly #sql: Sql | TransactionSql;
  readonly #keyring: Keyring;

  constructor(sql: Sql | TransactionSql, keyring: Keyring) {
    this.#sql = sql;
    this.#keyring = keyring;
  }

  /** The newest first. */
  async list(clusterUid: string): Promise<EtcdBackup[]> {
    const rows = await this.#sql<{ record: Buffer }[]>`
      select record from oakum.etcd_backups
      where cluster_uid = ${clusterUid} and record is not null order by started_at desc`;
    return rows.map(({ record }) => EtcdBackup.decode(record));
  }

  /** Keeps all of a snapshot, once it has been read back and verified, or else nothing. It takes over from an unfinished try. */
  async write(clusterUid: string, draft: EtcdBackup, pieces: AsyncIterable<Buffer>): Promise<EtcdBackup> {
    const [sql, id, key, takenAt] = [this.#sql, randomUUID(), Keyring.generate(), new Date()];
    const place = { cluster_uid: clusterUid, name: draft.name };
    const row = { id, ...place, sealed_key: this.#keyring.seal(keyName(place), key), record: null };
    await sql`delete from oakum.etcd_backups where cluster_uid = ${clusterUid} and name = ${draft.name} and record is null`;
    await sql`insert into oakum.etcd_backups ${sql(row)}`;
    try {
      const [own, check] = [this.#keyOf(row), new SnapshotCheck()];
      let position = 0;
      for await (const data of pieces) {
        check.add(data);
        const sealed = own.seal(`piece ${position}`, await compress(data));
        await sql`insert into oakum.etcd_backup_pieces values (${id}, ${position++}, ${sealed})`;
      }
      const backup = { ...draft, takenAt, ...check.finish() };
      for await (const _ of this.#pieces(row, backup));
      const record = Buffer.from(EtcdBackup.encode(backup).finish());
      const { count } = await sql`update oakum.etcd_backups set record = ${record} where id = ${id}`;
      if (count === 0) throw new Error("another try at this backup has taken over");
      return backup;
    } catch (error) {
      // If the database is what failed, the sweep does this.
      await sql`delete from oakum.etcd_backups where id = ${id}`.catch(() => undefined);
      throw error;
    }
  }

  /** The plain snapshot. It can throw after its last piece, so nothing may be used before the end. */
  async *read(clusterUid: string, name: string): AsyncGenerator<Buffer> {
    const [row] = await this.#sql<Row[]>`
      select * from oakum.etcd_backups where cluster_uid = ${clusterUid} and name = ${name}`;
    if (!row?.record) throw new DamagedBackupError(`the backup ${name} is gone; use another`);
    yield* this.#pieces(row, EtcdBackup.decode(row.record));
  }

  async remove(clusterUid: string, names: readonly string[]): Promise<void> {
    await this.#sql`
      delete from oakum.etcd_backups where cluster_uid = ${clusterUid} and name = any(${[...names]}::text[])`;
  }

  /** Removes those whose cluster is gone, and what a hub that died in a transfer has left. */
  async sweep(unfinishedForMs: number): Promise<void> {
    await this.#sql`
      delete from oakum.etcd_backups
      where not exists (select from oakum.resources where uid = cluster_uid)
        or (record is null and started_at < clock_timestamp() - ${unfinishedForMs}::float8 * interval '1 millisecond')`;
  }

  /** Moves every backup under the master key that seals now. Resolves to how many were under another. */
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

  #keys(): Promise<Row[]> {
    return this.#sql<Row[]>`select id, cluster_uid, name, sealed_key, null as record from oakum.etcd_backups`;
  }

  #keyOf(row: Row): Keyring {
    const key = this.#keyring.unseal(keyName(row), row.sealed_key);
    return new Keyring(() => key, keyName(row));
  }

  async *#pieces(row: Row, { size, sha256 }: EtcdBackup): AsyncGenerator<Buffer> {
    function orDamaged<T>(what: string, attempt: () => T): T {
      try {
        return attempt();
      } catch (cause) {
        throw new DamagedBackupError(`the backup ${row.name} is damaged: ${what}; use another`, { cause });
      }
    }
    const [own, check] = [orDamaged("its key does not open", () => this.#keyOf(row)), new SnapshotCheck()];
    for (let position = 0; ; position++) {
      // One query for each, so that a slow reader holds no connection.
      const [piece] = await this.#sql<{ sealed: Buffer }[]>`
        select sealed from oakum.etcd_backup_pieces where backup_id = ${row.id} and position = ${position}`;
      if (piece === undefined) break;
      const name = `piece ${position}`;
      const data = await expand(orDamaged(`its ${name} does not open`, () => own.unsealBytes(name, piece.sealed)));
      check.add(data);
      yield data;
    }
    const found = orDamaged("a piece is missing", () => check.finish());
    if (found.size !== size || found.sha256 !== sha256)
      throw new DamagedBackupError(`the backup ${row.name} is damaged: it differs from its record; use another`);
  }
}
