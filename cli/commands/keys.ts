import { realpath, stat } from "node:fs/promises";
import { readText, replaceFile } from "../../libs/base/files.js";
import { count } from "../../libs/base/text.js";
import { Keyring } from "../../libs/secrets/keyring.js";
import { withApi } from "../client/connect.js";
import { print, warn } from "../output/terminal.js";
import { dataDirOf, masterKeyPath, readMasterKey, type StorageOptions } from "../server/data-folder.js";
import { renewOwnFiles } from "./identity.js";

export async function addMasterKey(options: StorageOptions): Promise<void> {
  const keyring = await readMasterKey(dataDirOf(options));
  const path = await realpath(masterKeyPath(dataDirOf(options)));
  const { mode, uid, gid } = await stat(path);
  // The services must still be able to read it, whoever runs this.
  await replaceFile(path, `${(await readText(path))?.trim()}\n${Keyring.generate()}`, mode, (file) =>
    file.chown(uid, gid),
  );
  print(
    `The key ${keyring.reload().at(-1)} is added to ${path}.`,
    "Copy that file to every service and to where you keep it safe. Then run `oakum master-key rotate`.",
  );
}

export async function rotateMasterKey(): Promise<void> {
  const { masterKeyId, resealed } = await withApi("master-key rotate", (api) => api.rotateMasterKey({}));
  print(
    `The key ${masterKeyId} now seals the CA and all else; ${count(resealed, "value")} sealed again.`,
    "The key file needs only its last line from now on. Earlier backups still need the earlier ones.",
  );
}

export async function rotateCa(): Promise<void> {
  const { authority } = await withApi("ca rotate", async (api) => {
    const started = await api.startCaRotation({});
    await renewOwnFiles(api);
    return started;
  });
  print(
    `The CA "${authority}" now signs, and your own files are renewed. Agents follow by themselves.`,
    "Have every other user run `oakum identity renew`. Then run `oakum ca retire`.",
  );
}

export async function retireCa({ force = false }: Readonly<{ force?: boolean }>): Promise<void> {
  const { lockedOut } = await withApi("ca retire", (api) => api.finishCaRotation({ force }));
  warn(lockedOut.map((what) => `${what} is locked out`));
  print(
    "The old CA is retired. Take a new backup: agents no longer trust the CA in those from before the rotation.",
    "A client trusts the old one until its next `oakum identity renew`.",
  );
}
