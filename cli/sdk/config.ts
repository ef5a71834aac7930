import { readFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { parse, stringify } from "yaml";
import { parseAddresses } from "../../libs/base/address.js";
import { codeOf, messageOf } from "../../libs/base/errors.js";
import { replaceFile } from "../../libs/base/files.js";
import { defaultDataDir } from "../../libs/base/folders.js";
import type { Credentials } from "../../libs/pki/identity.js";

export type CredentialFiles = Readonly<Record<keyof Credentials, string>>;
/** `address` can be several, joined by commas. */
export type ClientConfig = Readonly<{ address: string; credentials: Credentials; files: CredentialFiles }>;

export function credentialFilesOf(folder: string, name = "admin"): CredentialFiles {
  return { ca: join(folder, "ca.crt"), certificate: join(folder, `${name}.crt`), key: join(folder, `${name}.key`) };
}

export function configPathIn(dataDir: string): string {
  return join(dataDir, "client.yaml");
}

export function configPath(): string {
  return process.env.OAKUM_CONFIG || configPathIn(defaultDataDir());
}

/** Its paths are relative, so that the four files can be copied anywhere together. */
export function writeConfig(folder: string, address: string, name?: string): Promise<void> {
  return replaceFile(configPathIn(folder), stringify({ address, ...credentialFilesOf("", name) }), 0o644);
}

/** The certificate is ready to take its name before the key is replaced, so a full disk cannot part the two. */
export async function writeCredentials(files: CredentialFiles, { ca, certificate, key }: Credentials): Promise<void> {
  await replaceFile(files.ca, ca, 0o644);
  await replaceFile(files.certificate, certificate, 0o644, () => replaceFile(files.key, key));
}

export async function readConfig(path: string): Promise<ClientConfig> {
  try {
    const settings = new Map<string, unknown>(
      Object.entries(parse(await readFile(path, "utf8"), { prettyErrors: false }) ?? {}),
    );
    const setting = (name: string): string => {
      const value = [settings.get(name)].flat();
      if (!value.every((each) => typeof each === "string")) throw new Error(`it has no ${name}`);
      return value.join();
    };
    const pathOf = (name: string): string => resolve(dirname(path), setting(name));
    const files = { ca: pathOf("ca"), certificate: pathOf("certificate"), key: pathOf("key") };
    const read = (name: keyof Credentials): Promise<string> => readFile(files[name], "utf8");
    const credentials = { ca: await read("ca"), certificate: await read("certificate"), key: await read("key") };
    parseAddresses(setting("address"));
    return { address: setting("address"), credentials, files };
  } catch (cause) {
    const why =
      codeOf(cause) === "ENOENT"
        ? `${(cause as NodeJS.ErrnoException).path} does not exist`
        : `cannot use ${path}: ${messageOf(cause)}`;
    throw new Error(`${why}; run \`oakum up\`, or set OAKUM_CONFIG to an installation's client.yaml`, { cause });
  }
}
