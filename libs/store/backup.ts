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
  oakumBackup: number;
  release: string;
  schema: number;
  revision: number;
  takenAt: string;
}>;

const FORMAT = 1;
/** Changes, leases and replicas describe a running installation, and start afresh. */
const TABLES = ["resources", "events", "settings", "etcd_backups", "etcd_backup_pieces"];
const BATCH_CHARACTERS = 4_000_000;
/** An open snapshot blocks no commit, but Postgres cannot vacuum past it. */
const STALLED_READER_MS = 3_600_000;

/** Hands a consistent copy, compressed and sealed, to `write`, piece by piece. Commits go on meanwhile. */
export async function writeBackup(
  sql: Sql,
  keyring: Keyring,
  write: (data: Buffer) => Promise<void>,
): Promise<BackupHeader> {
  return sql.begin("isolation level repeatable read read only", async (snapshot) => {
    await limitIdleTime(snapshot, STALLED_READER_MS);
    const schema = await schemaVersion(snapshot);
    if (schema > migrations.length)
      throw new Error(
        "a newer release has added to the database, and this one would leave that out; ask the newer one",
      );
    const [head] = await snapshot<{ revision: string; now: Date }[]>`select revision, now() from oakum.head`;
    const takenAt = (head?.now ?? new Date()).toISOString();
    const header = { oakumBackup: FORMAT, release: release(), schema, revision: Number(head?.revision), takenAt };
    async function* lines(): AsyncGenerator<string> {
      yield `${JSON.stringify(header)}\n`;
      let total = 0;
      for (const table of TABLES) {
        const query = snapshot<{ json: string }[]>`select to_jsonb(r)::text as json from oakum.${snapshot(table)} r`;
        for await (const rows of query.cursor(table === "etcd_backup_pieces" ? 4 : 100)) {
          total += rows.length;
          yield rows.map(({ json }) => `${table} ${json}\n`).join("");
        }
      }
      yield `end ${total}\n`;
    }
    // A failure of any stage ends the last one with that error.
    const gzipped = pipeline(Readable.from(lines()), createGzip({ chunkSize: 256 * 1024 }), () => undefined);
    for await (const data of seal(gzipped, keyring)) await write(data);
    return header;
  });
}

function headerOf(line: string): BackupHeader {
  const header = (line.startsWith('{"oakumBackup":') ? JSON.parse(line) : undefined) as BackupHeader | undefined;
  if (header === undefined) throw new UsageError("this is not a backup of oakum");
  if (header.oakumBackup > FORMAT || header.schema > migrations.length)
    throw new UsageError(`this backup is from the newer release ${header.release}; restore it with that one`);
  return header;
}

async function* linesOf(file: Readable, keyring: Keyring): AsyncGenerator<string> {
  let rest = "";
  for await (const text of pipeline(Readable.from(unseal(file, keyring)), createGunzip(), () => undefined).setEncoding(
    "utf8",
  )) {
    // Only the new text is searched, as one line can be a megabyte long.
    const lines = text.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    yield* lines;
  }
}

/** Reads a whole backup, and refuses one that is cut short or damaged. */
export async function readBackup(
  file: Readable,
  keyring: Keyring,
  sink?: Readonly<{ begin(header: BackupHeader): Promise<void>; insert(table: string, rows: string[]): Promise<void> }>,
): Promise<BackupHeader> {
  let header: BackupHeader | undefined;
  let table: string = "";
  let rows: string[] = [];
  let size: number = 0;
  let total: number = 0;
  let counted: number = -1;
  try {
    for await (const line of linesOf(file, keyring)) {
      if (header === undefined) {
        header = headerOf(line);
        await sink?.begin(header);
        continue;
      }
      const word = line.slice(0, line.indexOf(" "));
      const rest = line.slice(line.indexOf(" ") + 1);
      if (word !== table || size > BATCH_CHARACTERS) {
        if (rows.length > 0) await sink?.insert(table, rows);
        table = word;
        rows = [];
        size = 0;
      }
      if (word === "end") counted = Number(rest);
      else if (!TABLES.includes(word)) throw new UsageError("this backup is damaged; use another");
      else {
        rows.push(rest);
        size = size + rest.length;
        total = total + 1;
      }
    }
  } catch (cause) {
    if (!codeOf(cause)?.startsWith("Z_")) throw cause;
    throw new UsageError(`this is not a whole backup of oakum (${messageOf(cause)}); use another`);
  }
  if (header === undefined || counted !== total) throw new UsageError("this backup is cut short; use another");
  return header;
}

/** Fills a database that holds no resources. It is built at the backup's schema and then migrated, under a new epoch. */
export async function loadBackup(transaction: TransactionSql, file: Readable, keyring: Keyring): Promise<BackupHeader> {
  await lockSchema(transaction);
  const [found] = await transaction<{ name: string | null }[]>`select to_regclass('oakum.resources') as name`;
  if (found?.name && (await transaction`select from oakum.resources limit 1`).length > 0)
    throw new UsageError("this database holds an installation, and was not touched; restore into an empty one");
  await emptySchema(transaction);
  const header = await readBackup(file, keyring, {
    begin: ({ schema }) => migrateWithin(transaction, migrations.slice(0, schema)),
    async insert(name, rows): Promise<void> {
      const table = transaction`oakum.${transaction(name)}`;
      await transaction`
        insert into ${table} overriding system value
        select * from jsonb_populate_recordset(null::${table}, ${`[${rows.join()}]`}::text::jsonb)`;
    },
  });
  await transaction`update oakum.head set revision = ${header.revision}, compacted = ${header.revision}`;
  await transaction`select setval(pg_get_serial_sequence('oakum.events', 'id'), max(id)) from oakum.events`;
  await migrateWithin(transaction, migrations);
  return header;
}
