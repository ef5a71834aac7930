import { createReadStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { UsageError } from "../../libs/base/errors.js";
import { stopper } from "../../libs/base/waiting.js";
import { checkSealedFile } from "../../libs/store/sealed-file.js";
import { withApi } from "../client/connect.js";
import type { Api } from "../client/resources.js";
import { requirePlainFile, saveFile } from "../output/save-file.js";
import { print } from "../output/terminal.js";

async function* piecesFrom(api: Api): AsyncGenerator<Buffer> {
  for await (const { data } of api.backup({}, stopper().signal)) yield data;
}

async function writeTo(path: string, api: Api): Promise<void> {
  await requirePlainFile(path, "name one, or - for standard output");
  let isSealed = false;
  await saveFile(path, async (file, draftPath) => {
    for await (const data of piecesFrom(api)) await file.writeFile(data);
    isSealed = await checkSealedFile(createReadStream(draftPath));
  });
  // A backup just before an upgrade is taken by the server of the release before.
  if (!isSealed) return print(`${path} is written. This server does not seal backups, so keep the file secret.`);
  print(`${path} is written. It opens only with the master key, which is not in it.`);
}

export async function backup(path: string): Promise<void> {
  if (path === "-" && process.stdout.isTTY) throw new UsageError("a backup is not text; redirect it, or name a file");
  await withApi("backup", (api) =>
    path === "-" ? pipeline(piecesFrom(api), process.stdout, { end: false }) : writeTo(path, api),
  );
}
