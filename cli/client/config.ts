import { readFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { parse, stringify } from "yaml";
import { codeOf, messageOf } from "../../libs/base/errors.js";
import { replaceFile } from "../../libs/base/files.js";
import { defaultDataDir } from "../../libs/base/folders.js";
import type { Credentials } from "../../libs/pki/identity.js";

export type ClientConfig = Readonly<{ address: string; credentials: Credentials }>;

/** Relative to client.yaml, so that the four files can be copied anywhere together. */
export const CREDENTIAL_FILES = { ca: "ca.crt", certificate: "admin.crt", key: "admin.key" } as const;

export function configPathIn(dataDir: string): string {
  return join(dataDir, "client.yaml");
}

export function configPath(): string {
  return process.env.OAKUM_CONFIG || configPathIn(defaultDataDir());
}

export function writeConfig(dataDir: string, address: string): Promise<void> {
  return replaceFile(configPathIn(dataDir), stringify({ address, ...CREDENTIAL_FILES }), 0o644);
}

export async function readConfig(path: string): Promise<ClientConfig> {
  try {
    const settings = new Map<string, unknown>(
      Object.entries(parse(await readFile(path, "utf8"), { prettyErrors: false }) ?? {}),
    );
    const setting = (name: string): string => {
      const value = settings.get(name);
      if (typeof value !== "string") throw new Error(`it has no ${name}`);
      return value;
    };
    const read = (name: string): Promise<string> => readFile(resolve(dirname(path), setting(name)), "utf8");
    const credentials = { ca: await read("ca"), certificate: await read("certificate"), key: await read("key") };
    return { address: setting("address"), credentials };
  } catch (cause) {
    const why =
      codeOf(cause) === "ENOENT"
        ? `${(cause as NodeJS.ErrnoException).path} does not exist`
        : `cannot use ${path}: ${messageOf(cause)}`;
    throw new Error(`${why}; run \`oakum up\`, or set OAKUM_CONFIG to an installation's client.yaml`, { cause });
  }
}
