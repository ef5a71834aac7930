// Fetches a repository's signing key, and says whether a key can still be used.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { Repository } from "../../../../../libs/api/index.js";
import { messageOf } from "../../../../../libs/base/errors.js";
import { withScratch } from "../../../../../libs/base/files.js";
import { laterKeyUrls } from "../../../../../libs/model/kubernetes/package-sources.js";
import type { ProxyEnvironment } from "../host/installed-packages.js";
import { KEY_TIMEOUT_MS, type Remote } from "../host/package-manager.js";
import { readSigningKeys, rearmour, type SigningKey } from "./signing-keys.js";

const WARN_AHEAD_MS = 30 * 86_400_000;
export const GET_NEW_KEY = "get the extended or new key from its publisher";

/** The expiry of a key. `message` is a clause such as "its key … expires on 2030-01-01". */
export type KeyExpiry = Readonly<{ expired: boolean; message: string }>;

function download(remote: Remote, url: string, proxy: ProxyEnvironment): Promise<Buffer> {
  return withScratch(async (folder) => {
    const path = join(folder, "key");
    await remote.fetch(url, path, proxy, KEY_TIMEOUT_MS);
    return readFile(path);
  });
}

/** A file may hold a repository's old key beside its new one. */
function longestLasting(file: Buffer): SigningKey | undefined {
  const keys = readSigningKeys(file);
  return keys.find(({ expiresAtMs }) => keys.every((other) => other.expiresAtMs <= expiresAtMs));
}

/** Whether the keys in `file` can sign for longer than those in `other`. */
export function outlasts(file: Buffer, other: Buffer): boolean {
  return (longestLasting(file)?.expiresAtMs ?? 0) > (longestLasting(other)?.expiresAtMs ?? 0);
}

/** Describes the expiry of a file's keys. Returns undefined while that is still far off. */
export function expiryOf(file: Buffer, nowMs: number): KeyExpiry | undefined {
  const key = longestLasting(file);
  if (key === undefined || key.expiresAtMs - nowMs > WARN_AHEAD_MS) return undefined;
  const expired = key.expiresAtMs <= nowMs;
  const day = new Date(key.expiresAtMs).toISOString().slice(0, 10);
  return { expired, message: `its key ${key.fingerprint} ${expired ? "expired" : "expires"} on ${day}` };
}

/** Explains why a file from `keyUrl` is not the repository's key. Returns undefined if it is. */
export function mismatchOf(file: Buffer, { keyFingerprint }: Repository): string | undefined {
  const keys = readSigningKeys(file);
  if (keys.length === 0) return "it is no OpenPGP key; check the URL";
  const unexpected = keys.find(({ fingerprint }) => keyFingerprint !== "" && fingerprint !== keyFingerprint);
  return (
    unexpected && `it is the key ${unexpected.fingerprint}, not ${keyFingerprint}; if you trust it, give it as key`
  );
}

function hasNoOtherKeys(copy: Buffer, original: Buffer): boolean {
  const known = readSigningKeys(original).map(({ fingerprint }) => fingerprint);
  return readSigningKeys(copy).every(({ fingerprint }) => known.includes(fingerprint));
}

/**
 * Kubernetes signs all minors with one key, and publishes its extensions only beside the minors that still get
 * releases. A copy that is about to expire is therefore replaced by a later minor's copy of the same key.
 */
async function longestCopy(remote: Remote, keyUrl: string, own: Buffer, proxy: ProxyEnvironment): Promise<Buffer> {
  let longest = own;
  for (const url of laterKeyUrls(keyUrl)) {
    if (expiryOf(longest, Date.now()) === undefined) break;
    // A minor may not be released yet, or be left out of a mirror.
    const copy = await download(remote, url, proxy).catch(() => undefined);
    if (copy && hasNoOtherKeys(copy, own) && outlasts(copy, longest)) longest = copy;
  }
  return longest;
}

/** Downloads and checks a repository's key, and resolves to it in armoured form. */
export async function fetchKey(remote: Remote, repository: Repository, proxy: ProxyEnvironment): Promise<string> {
  const { keyUrl } = repository;
  const own = await download(remote, keyUrl, proxy).catch((error: unknown) => {
    throw new Error(`cannot fetch ${keyUrl}: ${messageOf(error)}`, { cause: error });
  });
  const mismatch = mismatchOf(own, repository);
  if (mismatch) throw new Error(`${keyUrl} is refused: ${mismatch}`);

  const key = await longestCopy(remote, keyUrl, own, proxy);
  const expiry = expiryOf(key, Date.now());
  if (!expiry?.expired) return rearmour(key);
  const searched = laterKeyUrls(keyUrl).length > 0 ? ", and no later minor offers an extended copy" : "";
  throw new Error(`${keyUrl} is refused: ${expiry.message}${searched}; ${GET_NEW_KEY}, and give it as key`);
}
