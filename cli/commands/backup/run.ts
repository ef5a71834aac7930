import { createReadStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { UsageError } from "../../../libs/base/errors.js";
import { checkSealedFile } from "../../../libs/store/sealed-file.js";
import { withServer } from "../../client/connect.js";
import { requirePlainFile, saveFile } from "../../output/save-file.js";
import { print } from "../../output/terminal.js";
import type { SystemApi } from "../../sdk/client.js";

async function* downloadBackup(system: SystemApi): AsyncGenerator<Buffer> {
  for await (const { data } of system.backup()) yield data;
}

async function saveBackup(system: SystemApi, path: string): Promise<void> {
  await requirePlainFile(path, "name one, or - for standard output");

  let isSealed = false;
  await saveFile(path, async (file, draftPath) => {
    for await (const data of downloadBackup(system)) await file.writeFile(data);
    isSealed = await checkSealedFile(createReadStream(draftPath));
  });

  // The backup that is taken just before an upgrade comes from a server of the previous release, which may not seal it.
  if (isSealed) print(`${path} is written. It opens only with the master key, which is not in it.`);
  else print(`${path} is written. This server does not seal backups, so keep the file secret.`);
}

export async function run(path: string): Promise<void> {
  if (path !== "-") return withServer("backup", ({ system }) => saveBackup(system, path));

  if (process.stdout.isTTY) throw new UsageError("a backup is not text; redirect it, or name a file");
  await withServer("backup", ({ system }) => pipeline(downloadBackup(system), process.stdout, { end: false }));
}
