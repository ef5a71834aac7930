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
import type { Database } from "../../libs/store/connections.js";
import { Store } from "../../libs/store/store.js";
import { tell } from "../output/terminal.js";
import { credentialFilesOf, writeCredentials } from "../sdk/config.js";
import type { Cleanup } from "./cleanup.js";
import { startDataFolderServer } from "./postgres/data-folder-server.js";

export type StorageOptions = Readonly<{ dataDir?: string; databaseUrl?: string }>;
export type Opened = Readonly<{ dataDir: string; store: Store; installation: Installation }>;

/** How events name a command that has the master key and the database, and so no identity. */
export const LOCAL_ACTOR = "key-holder:cli";

export function dataDirOf(options: StorageOptions): string {
  return options.dataDir === undefined ? defaultDataDir() : resolve(options.dataDir);
}

export function checkedDatabaseUrl(url: string): string {
  if (/^postgres(ql)?:\/\//.test(url)) return url;
  throw new UsageError("the database URL must look like postgres://USER:PASSWORD@HOST:PORT/DATABASE");
}

export function masterKeyPath(dataDir: string): string {
  return process.env.OAKUM_MASTER_KEY_FILE || join(dataDir, "master.key");
}

export async function readMasterKey(dataDir: string): Promise<Keyring> {
  const path = masterKeyPath(dataDir);
  if ((await readText(path)) !== undefined) return new Keyring(() => readFileSync(path, "utf8"), path);
  throw new Error(`there is no master key at ${path}; set OAKUM_MASTER_KEY_FILE to the one that \`oakum init\` made`);
}

/** Whoever holds the master key can always get back in this way, also after the admin has been revoked. */
export async function ensureAdminFiles({ dataDir, store, installation }: Opened): Promise<void> {
  const files = credentialFilesOf(dataDir);
  const admin = await store.get(identityKind, "", ADMIN_NAME);
  const own = await readText(files.certificate);
  const isCurrent = (pem: string): boolean =>
    Boolean(
      admin && !admin.status.suspended && new X509Certificate(pem).subjectAltName?.endsWith(admin.metadata.uid),
    ) && issuerOf(pem) === installation.signer.name;
  if (own && isCurrent(own) && existsSync(files.key) && (await readText(files.ca)) === installation.trusted) return;
  const key = generateKey();
  const { certificate, caCertificates: ca } = await new Identities(store, installation).certifyAdmin(
    publicKeyOf(key),
    LOCAL_ACTOR,
  );
  await writeCredentials(files, { ca, certificate, key });
}

/** Takes the folder for this process alone, and starts its database unless another is named. */
export async function takeDataFolder(options: StorageOptions, cleanup: Cleanup): Promise<Database> {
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
  if (url) return url;
  const embedded = await startDataFolderServer(dataDir, tell);
  cleanup.add(() => embedded.stop());
  return embedded.database;
}

/** Opens the folder's database, and makes whatever the installation still lacks. */
export async function openDataFolder(options: StorageOptions, cleanup: Cleanup, stop?: AbortSignal): Promise<Opened> {
  const dataDir = dataDirOf(options);
  const store = await Store.open(await takeDataFolder(options, cleanup), stop);
  cleanup.add(() => store.close());

  // A new key could never open an existing installation, so none is made for one.
  if (!existsSync(masterKeyPath(dataDir)) && !(await isInitialised(store))) {
    await replaceFile(masterKeyPath(dataDir), Keyring.generate());
  }
  const keyring = await readMasterKey(dataDir);
  await initialise(store, keyring);
  const opened = { dataDir, store, installation: await openInstallation(store, keyring) };
  await ensureAdminFiles(opened);
  return opened;
}
