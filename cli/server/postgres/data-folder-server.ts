// The embedded database of a data folder, which outlasts the version of Postgres that wrote it.
import { existsSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { join } from "node:path";
import postgres, { type Sql } from "postgres";
import { messageOf } from "../../../libs/base/errors.js";
import { copyDatabase } from "./copy-database.js";
import { findKeptPrograms, keepPrograms } from "./kept-programs.js";
import { findInstalledPostgres, findPostgres, majorOf, type PostgresPrograms } from "./programs.js";
import { type EmbeddedPostgres, majorOfData, startEmbeddedPostgres } from "./server.js";

type Say = (message: string) => void;
/** `next` is filled during a move to a newer Postgres, and is renamed to `moved` once it is whole. */
type Folders = Readonly<{ current: string; next: string; moved: string; programs: string }>;

async function withConnection<T>({ database }: EmbeddedPostgres, work: (sql: Sql) => Promise<T>): Promise<T> {
  const sql = postgres({ ...database, ssl: false, onnotice: false, max: 1 });
  return work(sql).finally(() => sql.end({ timeout: 1 }));
}

async function withServer<T>(
  folder: string,
  programs: PostgresPrograms,
  say: Say,
  work: (sql: Sql) => Promise<T>,
): Promise<T> {
  const server = await startEmbeddedPostgres(folder, say, programs);
  return withConnection(server, work).finally(() => server.stop());
}

/** Puts a whole copy in the place of the old data, also if a crash came between the two renames. */
async function finishMove({ current, moved }: Folders, say: Say): Promise<void> {
  if (!existsSync(moved)) return;
  if (existsSync(current)) {
    const aside = `${current}-${await majorOfData(current)}.old`;
    await rm(aside, { recursive: true, force: true });
    await rename(current, aside);
    say(`the database has been moved; ${aside} has the old files, and can be deleted`);
  }
  await rename(moved, current);
}

/** Resolves to whether the data is now that of the newer Postgres. A failure leaves it as it was. */
async function moveData(folders: Folders, old: PostgresPrograms, newer: PostgresPrograms, say: Say): Promise<boolean> {
  const { current, next, moved } = folders;
  try {
    await rm(next, { recursive: true, force: true });
    await withServer(current, old, say, (from) => withServer(next, newer, say, (to) => copyDatabase(from, to)));
    await rename(next, moved);
  } catch (error) {
    await rm(next, { recursive: true, force: true });
    say(`the database cannot be moved, and stays as it is: ${messageOf(error)}`);
    return false;
  }
  await finishMove(folders, say);
  return true;
}

async function chooseFor(
  folders: Folders,
  say: Say,
): Promise<Readonly<{ programs: PostgresPrograms; isKept: boolean }>> {
  const major = await majorOfData(folders.current);
  const isMissing = major !== undefined && (await findInstalledPostgres(major)) === undefined;
  const kept = isMissing && (await findKeptPrograms(folders.programs, major));
  if (!kept) return { programs: await findPostgres(major, say), isKept: false };

  const installed = await findInstalledPostgres(undefined);
  const installedMajor = installed && (await majorOf(installed));
  if (installed && Number(installedMajor) > Number(major)) {
    say(`Postgres ${major} is no longer installed; moving the database to Postgres ${installedMajor}`);
    if (await moveData(folders, kept, installed, say)) return { programs: installed, isKept: false };
  }
  return { programs: kept, isKept: true };
}

/** Starts the data folder's own Postgres. The caller locks the folder. */
export async function startDataFolderServer(dataDir: string, say: Say): Promise<EmbeddedPostgres> {
  const current = join(dataDir, "postgres");
  const folders = { current, next: `${current}.next`, moved: `${current}.moved`, programs: `${current}-programs` };
  await finishMove(folders, say);
  const { programs, isKept } = await chooseFor(folders, say);
  const server = await startEmbeddedPostgres(current, say, programs);
  if (isKept || process.platform !== "linux") return server;
  try {
    const major = await majorOf(programs);
    await withConnection(server, (sql) => keepPrograms(folders.programs, major, programs, sql));
  } catch (error) {
    say(`cannot keep a copy of Postgres, so do not remove its package: ${messageOf(error)}`);
  }
  return server;
}
