// Finds a declared repository's key on the host, and says where the package manager is to read it.
import type { Repository } from "../../../../../libs/api/index.js";
import { sha256 } from "../../../../../libs/base/digest.js";
import type { FileStore } from "../host/file-store.js";
import type { PackageManager } from "../host/package-manager.js";
import type { WorkingSource } from "../host/package-sources.js";
import { expiryOf, GET_NEW_KEY, mismatchOf } from "./fetched-keys.js";
import { isArmoured } from "./openpgp-packets.js";
import { rearmour } from "./signing-keys.js";
import type { SourceInUse } from "./source-files.js";

type KeySystem = Readonly<{ packages: PackageManager; files: FileStore }>;

/**
 * The state of a repository's key. `key` is armoured. If there is neither a key nor `blocked`, it has to be fetched.
 */
export type KeyStatus = Readonly<{ key?: string; blocked?: string; warning?: string | undefined }>;

/**
 * Returns the path of oakum's copy of a key. A fetched key is named for its URL, so another URL's is never mistaken for
 * it.
 */
export function keyPathOf({ keyFolder }: PackageManager, name: string, { keyUrl }: Repository): string {
  const suffix = keyUrl === "" ? "" : `-${sha256(keyUrl).slice(0, 8)}`;
  return `${keyFolder}/oakum-${name}${suffix}.asc`;
}

/** Returns a key file in armoured form, or undefined if the file is not a key. */
function armouredText(file: Buffer): string | undefined {
  try {
    return isArmoured(file) ? file.toString() : rearmour(file);
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}

function checkFetchedKey(repository: Repository, key: Buffer | undefined): KeyStatus {
  if (key === undefined || mismatchOf(key, repository)) return {};
  const expiry = expiryOf(key, Date.now());
  if (expiry?.expired) return {};
  const outlook = "this host looks for an extended copy daily, and without one it loses the repository on that day";
  return { key: key.toString(), warning: expiry && `${expiry.message}; ${outlook}` };
}

function checkGivenKey({ keyFile }: Repository, file: Buffer | undefined): KeyStatus {
  if (file === undefined) return { blocked: `its key ${keyFile} does not exist; add it under files, or use key` };
  const key = armouredText(file);
  if (key === undefined) return { blocked: `its key ${keyFile} is no OpenPGP key; use the output of gpg --export` };
  const expiry = expiryOf(file, Date.now());
  if (expiry === undefined) return { key };
  const message = `${expiry.message}; ${GET_NEW_KEY}`;
  return expiry.expired ? { blocked: message } : { key, warning: message };
}

/** Finds a repository's key, and checks it. `fetched` is the key that this declaration has worked with, if any. */
export async function observeKey(
  { packages, files }: KeySystem,
  name: string,
  repository: Repository,
  fetched: string | undefined,
): Promise<KeyStatus> {
  const { key, keyFile, keyUrl } = repository;
  if (keyUrl === "") return checkGivenKey(repository, key ? Buffer.from(key) : await files.read(keyFile));
  const copy = fetched ? Buffer.from(fetched) : await files.read(keyPathOf(packages, name, repository));
  return checkFetchedKey(repository, copy);
}

/**
 * Chooses where the package manager reads a source's key. A `keyFile` is used in place while it is the key that has
 * worked, in a form that the package manager reads. Otherwise oakum's copy is used. Resolves to undefined if the key
 * has expired or been removed, as every refresh would then fail.
 */
export async function withKeyInPlace(
  { packages, files }: KeySystem,
  name: string,
  { repository, key }: WorkingSource,
): Promise<SourceInUse | undefined> {
  if (key === undefined) return { name, repository, keyPath: "" };
  if (expiryOf(Buffer.from(key), Date.now())?.expired) return undefined;
  const withCopy = { name, repository, keyPath: keyPathOf(packages, name, repository), copy: key };
  const { keyFile } = repository;
  if (keyFile === "") return withCopy;

  const file = await files.read(keyFile);
  if (file === undefined) return undefined;
  const { remote } = packages;
  const isReadable = remote === undefined || ((await remote.canUseKey?.(keyFile, file)) ?? isArmoured(file));
  return isReadable && armouredText(file) === key ? { name, repository, keyPath: keyFile } : withCopy;
}
