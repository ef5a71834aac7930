import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { messageOf, UsageError } from "../../libs/base/errors.js";
import { tryLock } from "../../libs/base/file-lock.js";
import { readText, replaceFile } from "../../libs/base/files.js";
import { defaultDataDir } from "../../libs/base/folders.js";
import { ADMIN } from "../../libs/pki/identity.js";
import { MasterKey } from "../../libs/secrets/master-key.js";
import { startEmbeddedPostgres } from "../../libs/store/embedded/server.js";
import { Store } from "../../libs/store/store.js";
import { type Installation, initialise, isInitialised, openInstallation } from "../../libs/system/installation.js";
import { CREDENTIAL_FILES } from "../client/config.js";
import { tell } from "../output/terminal.js";
import type { Cleanup } from "./cleanup.js";

export type StorageOptions = Readonly<{ dataDir?: string; databaseUrl?: string }>;
export type Opened = Readonly<{ dataDir: string; store: Store; installation: Installation }>;

export function dataDirOf(options: StorageOptions): string {
  return options.dataDir === undefined ? defaultDataDir() : resolve(options.dataDir);
}

export function checkedDatabaseUrl(url: string): string {
  if (/^postgres(ql)?:\/\//.test(url)) return url;
  throw new UsageError("the database URL must look like postgres://USER:PASSWORD@HOST:PORT/DATABASE");
}

function masterKeyPath(dataDir: string): string {
  return process.env.OAKUM_MASTER_KEY_FILE || join(dataDir, "master.key");
}

export async function readMasterKey(dataDir: string): Promise<MasterKey> {
  const path = masterKeyPath(dataDir);
  const text = await readText(path);
  if (text !== undefined) return new MasterKey(text, path);
  throw new Error(`there is no master key at ${path}; set OAKUM_MASTER_KEY_FILE to the one that \`oakum init\` made`);
}

async function ensureAdminFiles(dataDir: string, { authority }: Installation): Promise<void> {
  const path = (part: keyof typeof CREDENTIAL_FILES): string => join(dataDir, CREDENTIAL_FILES[part]);
  if (
    (await readText(path("ca"))) === authority.certificate &&
    existsSync(path("certificate")) &&
    existsSync(path("key"))
  )
    return;
  const credentials = await authority.issue(ADMIN);
  await replaceFile(path("key"), credentials.key);
  await replaceFile(path("certificate"), credentials.certificate, 0o644);
  await replaceFile(path("ca"), credentials.ca, 0o644);
}

/** Takes the folder for this process alone, opens its database, and makes whatever the installation still lacks. */
export async function openDataFolder(options: StorageOptions, cleanup: Cleanup): Promise<Opened> {
  const dataDir = dataDirOf(options);
  const url = options.databaseUrl && checkedDatabaseUrl(options.databaseUrl);
  const lock = await mkdir(dataDir, { recursive: true, mode: 0o700 })
    .then(() => tryLock(join(dataDir, "lock")))
    .catch((cause: unknown) => {
      throw new Error(`cannot use the data folder ${dataDir}: ${messageOf(cause)}; choose another with --data-dir`, {
        cause,
      });
    });
  if (lock === undefined)
    throw new Error(`another oakum is already running on ${dataDir}; stop it, or choose another --data-dir`);
  cleanup.add(() => lock.close());

  const embedded = url ? undefined : await startEmbeddedPostgres(join(dataDir, "postgres"), tell);
  cleanup.add(async () => embedded?.stop());
  const store = await Store.open(embedded?.database ?? url ?? "");
  cleanup.add(() => store.close());

  // A new key could never open an existing installation, so none is made for one.
  if (!existsSync(masterKeyPath(dataDir)) && !(await isInitialised(store))) {
    await replaceFile(masterKeyPath(dataDir), MasterKey.generate());
  }
  const masterKey = await readMasterKey(dataDir);
  await initialise(store, masterKey);
  const installation = await openInstallation(store, masterKey);
  await ensureAdminFiles(dataDir, installation);
  return { dataDir, store, installation };
}
