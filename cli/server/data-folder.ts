// The data folder holds an installation's master key, the admin's credentials and, by default, its database.

import { X509Certificate } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { identityKind } from "../../libs/api/kinds.js";
import { messageOf, UsageError } from "../../libs/base/errors.js";
import { tryLock } from "../../libs/base/file-lock.js";
import { readText, replaceFile } from "../../libs/base/files.js";
import { defaultDataDir } from "../../libs/base/folders.js";
import { issuerOf } from "../../libs/pki/identity.js";
import { generateKey, publicKeyOf } from "../../libs/pki/keys.js";
import { Keyring } from "../../libs/secrets/keyring.js";
import { ADMIN_NAME, Identities } from "../../libs/server/installation/identities.js";
import {
  type Installation,
  initialise,
  isInitialised,
  openInstallation,
} from "../../libs/server/installation/installation.js";
import { backupScheduleFrom } from "../../libs/server/installation/scheduled-backups.js";
import { backUpBeforeMigrating } from "../../libs/server/installation/upgrade-backup.js";
import { packagedSetting } from "../../libs/server-package/settings.js";
import type { Database } from "../../libs/store/connections.js";
import { Store } from "../../libs/store/store.js";
import { printNote } from "../output/terminal.js";
import { credentialFilesOf, writeCredentials } from "../sdk/config.js";
import type { Cleanup } from "./cleanup.js";
import { startDataFolderServer } from "./postgres/data-folder-server.js";

export type StorageOptions = Readonly<{ dataDir?: string; databaseUrl?: string }>;
export type OpenDataFolder = Readonly<{ dataDir: string; store: Store; installation: Installation }>;

/**
 * The actor that events name for a command that uses the master key and the database directly, and so has no identity.
 */
export const LOCAL_ACTOR = "key-holder:cli";

export function dataDirOf(options: StorageOptions): string {
  return options.dataDir === undefined ? defaultDataDir() : resolve(options.dataDir);
}

export function validateDatabaseUrl(url: string): void {
  if (!/^postgres(ql)?:\/\//.test(url)) {
    throw new UsageError("the database URL must look like postgres://USER:PASSWORD@HOST:PORT/DATABASE");
  }
}

export function masterKeyPath(dataDir: string): string {
  const named = process.env.OAKUM_MASTER_KEY_FILE || packagedSetting(dataDir, "OAKUM_MASTER_KEY_FILE");
  return named || join(dataDir, "master.key");
}

export async function readMasterKey(dataDir: string): Promise<Keyring> {
  const path = masterKeyPath(dataDir);
  if ((await readText(path)) === undefined) {
    throw new Error(`there is no master key at ${path}; set OAKUM_MASTER_KEY_FILE to the one that \`oakum init\` made`);
  }
  return new Keyring(() => readFileSync(path, "utf8"), path);
}

/** Checks that the folder's credentials belong to the stored admin, and come from the current CA. */
async function hasCurrentAdminFiles({ dataDir, store, installation }: OpenDataFolder): Promise<boolean> {
  const files = credentialFilesOf(dataDir);
  const admin = await store.get(identityKind, "", ADMIN_NAME);
  const certificate = await readText(files.certificate);
  if (!certificate || !admin || admin.status.suspended) return false;

  const belongsToAdmin = new X509Certificate(certificate).subjectAltName?.endsWith(admin.metadata.uid);
  if (!belongsToAdmin || issuerOf(certificate) !== installation.signer.name) return false;

  return existsSync(files.key) && (await readText(files.ca)) === installation.trusted;
}

/**
 * Writes new admin credentials into the data folder, unless it has working ones. Whoever holds the master key can
 * always regain access this way, even after the admin has been revoked.
 */
export async function ensureAdminFiles(folder: OpenDataFolder): Promise<void> {
  if (await hasCurrentAdminFiles(folder)) return;

  const key = generateKey();
  const identities = new Identities(folder.store, folder.installation);
  const { certificate, caCertificates } = await identities.certifyAdmin(publicKeyOf(key), LOCAL_ACTOR);
  await writeCredentials(credentialFilesOf(folder.dataDir), { ca: caCertificates, certificate, key });
}

async function createAndTryLock(dataDir: string): ReturnType<typeof tryLock> {
  try {
    await mkdir(dataDir, { recursive: true, mode: 0o700 });
    return await tryLock(join(dataDir, "lock"));
  } catch (cause) {
    const message = `cannot use the data folder ${dataDir}: ${messageOf(cause)}; choose another with --data-dir`;
    throw new Error(message, { cause });
  }
}

/** Locks the data folder for this process, and resolves to its database. Without a URL, it starts the embedded one. */
export async function lockDataFolder(options: StorageOptions, cleanup: Cleanup): Promise<Database> {
  const dataDir = dataDirOf(options);
  const databaseUrl = options.databaseUrl ?? packagedSetting(dataDir, "OAKUM_DATABASE_URL");
  if (databaseUrl) validateDatabaseUrl(databaseUrl);

  const lock = await createAndTryLock(dataDir);
  if (lock === undefined) {
    throw new Error(`another oakum is already running on ${dataDir}; stop it, or choose another --data-dir`);
  }
  cleanup.add(() => lock.close());
  if (databaseUrl) return databaseUrl;

  const embedded = await startDataFolderServer(dataDir, printNote);
  cleanup.add(() => embedded.stop());
  return embedded.database;
}

/**
 * Opens the folder's database, and creates whatever the installation still lacks: a master key, a CA, or admin files.
 */
export async function openDataFolder(
  options: StorageOptions,
  cleanup: Cleanup,
  stop?: AbortSignal,
): Promise<OpenDataFolder> {
  const dataDir = dataDirOf(options);
  const backups = backupScheduleFrom(process.env, dataDir);
  const database = await lockDataFolder(options, cleanup);

  const backupPath = await backUpBeforeMigrating(database, backups, () => readMasterKey(dataDir));
  if (backupPath) printNote(`this release migrates the database; ${backupPath} has its state from before`);
  const store = await Store.open(database, stop);
  cleanup.add(() => store.close());

  // A new key could never open an existing installation, so one is generated only for an empty database.
  if (!existsSync(masterKeyPath(dataDir)) && !(await isInitialised(store))) {
    await replaceFile(masterKeyPath(dataDir), Keyring.generate());
  }
  const keyring = await readMasterKey(dataDir);
  await initialise(store, keyring);

  const folder = { dataDir, store, installation: await openInstallation(store, keyring) };
  await ensureAdminFiles(folder);
  return folder;
}
