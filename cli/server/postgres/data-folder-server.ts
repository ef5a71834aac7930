// Starts the embedded database of a data folder. If the version of Postgres that wrote it is no longer installed, the
// data is moved to a newer version, or else opened with the copy of the old programs that the folder keeps.

import { existsSync } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { join } from "node:path";
import postgres, { type Sql } from "postgres";
import { messageOf } from "../../../libs/base/errors.js";
import { copyDatabase } from "./copy-database.js";
import { findKeptPrograms, keepPrograms } from "./kept-programs.js";
import { findInstalledPostgres, findPostgres, majorOf, type NotifyUser, type PostgresPrograms } from "./programs.js";
import { type EmbeddedPostgres, majorOfData, startEmbeddedPostgres } from "./server.js";

type DatabaseFolders = Readonly<{
  /** The database that is in use. */
  current: string;
  /** The copy that is being filled during a move to a newer Postgres. */
  next: string;
  /** The name that `next` gets once it is complete. */
  moved: string;
  /** The copy of the Postgres programs that can open `current`. */
  programs: string;
}>;

type ChosenPrograms = Readonly<{ programs: PostgresPrograms; isKeptCopy: boolean }>;

function databaseFoldersIn(dataDir: string): DatabaseFolders {
  const current = join(dataDir, "postgres");
  return { current, next: `${current}.next`, moved: `${current}.moved`, programs: `${current}-programs` };
}

async function withSql<T>({ database }: EmbeddedPostgres, work: (sql: Sql) => Promise<T>): Promise<T> {
  const sql = postgres({ ...database, ssl: false, onnotice: false, max: 1 });
  return work(sql).finally(() => sql.end({ timeout: 1 }));
}

async function withTemporaryServer<T>(
  folder: string,
  programs: PostgresPrograms,
  notify: NotifyUser,
  work: (sql: Sql) => Promise<T>,
): Promise<T> {
  const server = await startEmbeddedPostgres(folder, notify, programs);
  return withSql(server, work).finally(() => server.stop());
}

/**
 * Replaces the old data with a complete copy, if there is one. It also recovers from a crash between its two renames.
 */
async function finishMove({ current, moved }: DatabaseFolders, notify: NotifyUser): Promise<void> {
  if (!existsSync(moved)) return;

  if (existsSync(current)) {
    const oldData = `${current}-${await majorOfData(current)}.old`;
    await rm(oldData, { recursive: true, force: true });
    await rename(current, oldData);
    notify(`the database has been moved; ${oldData} has the old files, and can be deleted`);
  }
  await rename(moved, current);
}

/** Moves the data to a newer Postgres, and resolves to whether that worked. A failure leaves the data as it was. */
async function moveData(
  folders: DatabaseFolders,
  oldPrograms: PostgresPrograms,
  newPrograms: PostgresPrograms,
  notify: NotifyUser,
): Promise<boolean> {
  const { current, next, moved } = folders;
  try {
    await rm(next, { recursive: true, force: true });
    await withTemporaryServer(current, oldPrograms, notify, (source) =>
      withTemporaryServer(next, newPrograms, notify, (target) => copyDatabase(source, target)),
    );
    await rename(next, moved);
  } catch (error) {
    await rm(next, { recursive: true, force: true });
    notify(`the database cannot be moved, and stays as it is: ${messageOf(error)}`);
    return false;
  }

  await finishMove(folders, notify);
  return true;
}

/** Finds programs that can open the folder's data, and moves the data first if only a newer Postgres is installed. */
async function prepareData(folders: DatabaseFolders, notify: NotifyUser): Promise<ChosenPrograms> {
  const major = await majorOfData(folders.current);
  const isUninstalled = major !== undefined && (await findInstalledPostgres(major)) === undefined;
  const keptPrograms = isUninstalled ? await findKeptPrograms(folders.programs, major) : undefined;
  if (keptPrograms === undefined) return { programs: await findPostgres(major, notify), isKeptCopy: false };

  const installed = await findInstalledPostgres(undefined);
  const installedMajor = installed && (await majorOf(installed));
  if (installed && Number(installedMajor) > Number(major)) {
    notify(`Postgres ${major} is no longer installed; moving the database to Postgres ${installedMajor}`);
    const hasMoved = await moveData(folders, keptPrograms, installed, notify);
    if (hasMoved) return { programs: installed, isKeptCopy: false };
  }
  return { programs: keptPrograms, isKeptCopy: true };
}

/** Starts the data folder's own Postgres. The caller must hold the folder's lock. */
export async function startDataFolderServer(dataDir: string, notify: NotifyUser): Promise<EmbeddedPostgres> {
  const folders = databaseFoldersIn(dataDir);
  await finishMove(folders, notify);
  const { programs, isKeptCopy } = await prepareData(folders, notify);
  const server = await startEmbeddedPostgres(folders.current, notify, programs);
  if (isKeptCopy || process.platform !== "linux") return server;

  try {
    const major = await majorOf(programs);
    await withSql(server, (sql) => keepPrograms(folders.programs, major, programs, sql));
  } catch (error) {
    notify(`cannot keep a copy of Postgres, so do not remove its package: ${messageOf(error)}`);
  }
  return server;
}
