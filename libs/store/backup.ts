// A backup is text that is compressed and then sealed. Its first line is a BackupHeader. Each further line is a table's
// name and one row as JSON, and the last is `end` and the number of rows.
import { pipeline, Readable } from "node:stream";
import { createGunzip, createGzip } from "node:zlib";
import type { Sql, TransactionSql } from "postgres";
import { codeOf, messageOf, UsageError } from "../base/errors.js";
import { release } from "../base/package-files.js";
import type { Keyring } from "../secrets/keyring.js";
import { limitIdleTime } from "./connections.js";
import { emptySchema, lockSchema, migrateWithin, migrations, schemaVersion } from "./migrate.js";
import { seal, unseal } from "./sealed-file.js";

export type BackupHeader = Readonly<{
  /** The version of the format. */
  oakumBackup: number;
  release: string;
  /** The number of the last migration. */
  schema: number;
  revision: number;
  takenAt: string;
}>;

/** Takes what a backup holds, as it is read. */
type BackupSink = Readonly<{
  begin(header: BackupHeader): Promise<void>;
  insert(table: string, rows: string[]): Promise<void>;
}>;

const FORMAT = 1;
/** Changes, leases and replicas are left out. They describe a running installation, and start afresh. */
const TABLES = ["resources", "events", "settings", "etcd_backups", "etcd_backup_pieces"];
const ROWS_PER_FETCH = 100;
/** The pieces of etcd's backups are large, so fewer are fetched at once. */
const PIECES_PER_FETCH = 4;
const GZIP_CHUNK_BYTES = 256 * 1024;
const CHARACTERS_PER_INSERT = 4_000_000;
/** An open snapshot blocks no commit, but Postgres cannot vacuum past it, so a stalled reader is given up. */
const STALLED_READER_MS = 3_600_000;

/** A failure of any stage of a pipeline also ends its last stream with that error, where the reader sees it. */
function ignorePipelineError(): void {}

async function describeSnapshot(snapshot: TransactionSql): Promise<BackupHeader> {
  const schema = await schemaVersion(snapshot);
  if (schema > migrations.length) {
    throw new Error("a newer release has added to the database, and this one would leave that out; ask the newer one");
  }
  const [head] = await snapshot<{ revision: string; now: Date }[]>`select revision, now() from oakum.head`;
  const takenAt = (head?.now ?? new Date()).toISOString();
  return { oakumBackup: FORMAT, release: release(), schema, revision: Number(head?.revision), takenAt };
}

async function* dumpLines(snapshot: TransactionSql, header: BackupHeader): AsyncGenerator<string> {
  yield `${JSON.stringify(header)}\n`;
  let rowCount = 0;
  for (const table of TABLES) {
    const query = snapshot<{ json: string }[]>`select to_jsonb(r)::text as json from oakum.${snapshot(table)} r`;
    for await (const rows of query.cursor(table === "etcd_backup_pieces" ? PIECES_PER_FETCH : ROWS_PER_FETCH)) {
      rowCount += rows.length;
      yield rows.map(({ json }) => `${table} ${json}\n`).join("");
    }
  }
  yield `end ${rowCount}\n`;
}

/** Hands a consistent copy of the database, compressed and sealed, to `write` in pieces. Commits go on meanwhile. */
export async function writeBackup(
  sql: Sql,
  keyring: Keyring,
  write: (data: Buffer) => Promise<void>,
): Promise<BackupHeader> {
  return sql.begin("isolation level repeatable read read only", async (snapshot) => {
    await limitIdleTime(snapshot, STALLED_READER_MS);
    const header = await describeSnapshot(snapshot);
    const lines = Readable.from(dumpLines(snapshot, header));
    const compressed = pipeline(lines, createGzip({ chunkSize: GZIP_CHUNK_BYTES }), ignorePipelineError);
    for await (const data of seal(compressed, keyring)) await write(data);
    return header;
  });
}

function parseHeader(line: string): BackupHeader {
  if (!line.startsWith('{"oakumBackup":')) throw new UsageError("this is not a backup of oakum");
  const header = JSON.parse(line) as BackupHeader;
  if (header.oakumBackup > FORMAT || header.schema > migrations.length) {
    throw new UsageError(`this backup is from the newer release ${header.release}; restore it with that one`);
  }
  return header;
}

async function* readLines(file: Readable, keyring: Keyring): AsyncGenerator<string> {
  const decompressed = pipeline(Readable.from(unseal(file, keyring)), createGunzip(), ignorePipelineError);
  let unfinishedLine = "";
  try {
    for await (const text of decompressed.setEncoding("utf8")) {
      // Only the new text is searched for line feeds, because one line can be a megabyte long.
      const lines = text.split("\n");
      lines[0] = unfinishedLine + lines[0];
      unfinishedLine = lines.pop() ?? "";
      yield* lines;
    }
  } catch (cause) {
    const isFromZlib = codeOf(cause)?.startsWith("Z_");
    throw isFromZlib ? new UsageError(`this is not a whole backup of oakum (${messageOf(cause)}); use another`) : cause;
  }
}

/** Rows of one table that are inserted with one statement. */
type RowBatch = { table: string; rows: string[]; characters: number };

async function flush({ table, rows }: RowBatch, sink: BackupSink | undefined): Promise<void> {
  if (rows.length > 0) await sink?.insert(table, rows);
}

/** Reads a whole backup, and refuses one that is cut short or damaged. Without a sink, it only checks the backup. */
export async function readBackup(file: Readable, keyring: Keyring, sink?: BackupSink): Promise<BackupHeader> {
  let header: BackupHeader | undefined;
  let batch: RowBatch = { table: "", rows: [], characters: 0 };
  let rowsRead = 0;
  let rowsDeclared: number | undefined;
  for await (const line of readLines(file, keyring)) {
    if (header === undefined) {
      header = parseHeader(line);
      await sink?.begin(header);
      continue;
    }

    const space = line.indexOf(" ");
    const table = line.slice(0, space);
    const content = line.slice(space + 1);
    if (table !== batch.table || batch.characters > CHARACTERS_PER_INSERT) {
      await flush(batch, sink);
      batch = { table, rows: [], characters: 0 };
    }
    if (table === "end") {
      rowsDeclared = Number(content);
      continue;
    }
    if (!TABLES.includes(table)) throw new UsageError("this backup is damaged; use another");
    batch.rows.push(content);
    batch.characters += content.length;
    rowsRead++;
  }
  if (header === undefined || rowsDeclared !== rowsRead) throw new UsageError("this backup is cut short; use another");
  return header;
}

export async function holdsResources(transaction: TransactionSql): Promise<boolean> {
  const [table] = await transaction<{ name: string | null }[]>`select to_regclass('oakum.resources') as name`;
  if (!table?.name) return false;
  const rows = await transaction`select from oakum.resources limit 1`;
  return rows.length > 0;
}

/**
 * Restores a backup into a database that holds no resources. The tables are built at the backup's schema and then
 * migrated. The database gets a new epoch, so that no watch resumes from before the restore.
 */
export async function loadBackup(transaction: TransactionSql, file: Readable, keyring: Keyring): Promise<BackupHeader> {
  await lockSchema(transaction);
  if (await holdsResources(transaction)) {
    throw new UsageError("this database holds an installation, and was not touched; restore into an empty one");
  }

  await emptySchema(transaction);
  const header = await readBackup(file, keyring, {
    begin: ({ schema }) => migrateWithin(transaction, migrations.slice(0, schema)),
    async insert(name, rows): Promise<void> {
      const table = transaction`oakum.${transaction(name)}`;
      const jsonArray = `[${rows.join()}]`;
      await transaction`
        insert into ${table} overriding system value
        select * from jsonb_populate_recordset(null::${table}, ${jsonArray}::text::jsonb)`;
    },
  });

  await transaction`update oakum.head set revision = ${header.revision}, compacted = ${header.revision}`;
  await transaction`select setval(pg_get_serial_sequence('oakum.events', 'id'), max(id)) from oakum.events`;
  await migrateWithin(transaction, migrations);
  return header;
}
