import { realpath, stat } from "node:fs/promises";
import { readText, replaceFile } from "../../../libs/base/files.js";
import { count } from "../../../libs/base/text.js";
import { Keyring } from "../../../libs/secrets/keyring.js";
import { withServer } from "../../client/connect.js";
import { print } from "../../output/terminal.js";
import { dataDirOf, masterKeyPath, readMasterKey } from "../../server/data-folder.js";
import type { AddMasterKeyOptions } from "./command.js";

export async function addMasterKey(options: AddMasterKeyOptions): Promise<void> {
  const dataDir = dataDirOf(options);
  const keyring = await readMasterKey(dataDir);
  const path = await realpath(masterKeyPath(dataDir));

  // The file keeps its mode and owner, so that the services can still read it whoever runs this command.
  const { mode, uid, gid } = await stat(path);
  const existingKeys = (await readText(path))?.trim();
  await replaceFile(path, `${existingKeys}\n${Keyring.generate()}`, mode, (file) => file.chown(uid, gid));

  const newKeyId = keyring.reload().at(-1);
  print(
    `The key ${newKeyId} is added to ${path}.`,
    "Copy that file to every service and to where you keep it safe. Then run `oakum master-key rotate`.",
  );
}

export async function rotateMasterKey(): Promise<void> {
  const { masterKeyId, resealed } = await withServer("master-key rotate", ({ system }) => system.rotateMasterKey());
  print(
    `The key ${masterKeyId} now seals the CA and all else; ${count(resealed, "value")} sealed again.`,
    "The key file needs only its last line from now on. Earlier backups still need the earlier ones.",
  );
}
