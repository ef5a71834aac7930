// Reads and writes client.yaml, which holds the server's address and the paths of the caller's credentials.

import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { parse, stringify } from "yaml";
import { parseAddresses } from "../../libs/base/address.js";
import { codeOf, messageOf } from "../../libs/base/errors.js";
import { replaceFile } from "../../libs/base/files.js";
import { defaultDataDir, isRoot } from "../../libs/base/folders.js";
import type { Credentials } from "../../libs/pki/identity.js";
import { SERVER_PATHS, SERVER_UNIT } from "../../libs/server-package/layout.js";

export type CredentialFiles = Readonly<Record<keyof Credentials, string>>;

export type ClientConfig = Readonly<{
  /** One address as `HOST:PORT`, or several joined by commas. */
  address: string;
  credentials: Credentials;
  files: CredentialFiles;
}>;

const READABLE_BY_ALL = 0o644;

export function credentialFilesOf(folder: string, identityName = "admin"): CredentialFiles {
  return {
    ca: join(folder, "ca.crt"),
    certificate: join(folder, `${identityName}.crt`),
    key: join(folder, `${identityName}.key`),
  };
}

export function configPathIn(dataDir: string): string {
  return join(dataDir, "client.yaml");
}

/** The path of the client.yaml that this process uses. */
export function configPath(): string {
  return process.env.OAKUM_CONFIG || configPathIn(defaultDataDir());
}

/**
 * Writes a client.yaml with relative paths, so that it can be copied anywhere together with its three credential files.
 */
export function writeConfig(folder: string, address: string, identityName?: string): Promise<void> {
  const settings = { address, ...credentialFilesOf("", identityName) };
  return replaceFile(configPathIn(folder), stringify(settings), READABLE_BY_ALL);
}

export async function writeCredentials(files: CredentialFiles, { ca, certificate, key }: Credentials): Promise<void> {
  await replaceFile(files.ca, ca, READABLE_BY_ALL);
  // The key is replaced after the new certificate is written and before it is renamed into place. A full disk
  // therefore cannot leave a key and a certificate that do not match.
  await replaceFile(files.certificate, certificate, READABLE_BY_ALL, () => replaceFile(files.key, key));
}

/** A setting is a string, or a list of strings, which is joined by commas. */
function requireSetting(settings: ReadonlyMap<string, unknown>, name: string): string {
  const values = [settings.get(name)].flat();
  if (!values.every((value) => typeof value === "string")) throw new Error(`it has no ${name}`);
  return values.join(",");
}

async function loadConfig(path: string): Promise<ClientConfig> {
  const document: unknown = parse(await readFile(path, "utf8"), { prettyErrors: false });
  const settings = new Map<string, unknown>(Object.entries(document ?? {}));

  const pathOf = (name: keyof Credentials): string => resolve(dirname(path), requireSetting(settings, name));
  const files = { ca: pathOf("ca"), certificate: pathOf("certificate"), key: pathOf("key") };
  const credentials = {
    ca: await readFile(files.ca, "utf8"),
    certificate: await readFile(files.certificate, "utf8"),
    key: await readFile(files.key, "utf8"),
  };

  const address = requireSetting(settings, "address");
  parseAddresses(address);
  return { address, credentials, files };
}

/** Where the server's package is installed, `oakum up` would start a second installation. */
function howToGetConfig(): string {
  if (!existsSync(SERVER_PATHS.launcher)) return "run `oakum up`";
  return isRoot() ? `run \`systemctl start ${SERVER_UNIT}\`` : "use sudo to reach this machine's server";
}

/** Reads a client.yaml, and the credential files that it names. */
export async function readConfig(path: string): Promise<ClientConfig> {
  try {
    return await loadConfig(path);
  } catch (cause) {
    const problem =
      codeOf(cause) === "ENOENT"
        ? `${(cause as NodeJS.ErrnoException).path} does not exist`
        : `cannot use ${path}: ${messageOf(cause)}`;
    throw new Error(`${problem}; ${howToGetConfig()}, or set OAKUM_CONFIG to an installation's client.yaml`, { cause });
  }
}
