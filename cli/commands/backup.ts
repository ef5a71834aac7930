import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { UsageError } from "../../libs/base/errors.js";
import { replaceFile } from "../../libs/base/files.js";
import { stopper } from "../../libs/base/waiting.js";
import { readBackup } from "../../libs/store/backup.js";
import { type Api, withApi } from "../client/connect.js";
import { print } from "../output/terminal.js";

async function* piecesFrom(api: Api): AsyncGenerator<Buffer> {
  for await (const { data } of api.backup({}, stopper().signal)) yield data;
}

/** An earlier file of that name stays until the new one has been read back whole. */
async function writeTo(path: string, api: Api): Promise<void> {
  // A device would be replaced, and not written to.
  if ((await stat(path).catch(() => undefined))?.isFile() === false)
    throw new UsageError(`${path} is not a plain file; name one, or - for standard output`);
  await replaceFile(path, "", 0o600, async (file, draftPath) => {
    for await (const data of piecesFrom(api)) await file.writeFile(data);
    await readBackup(createReadStream(draftPath));
  }).catch((error: NodeJS.ErrnoException) => {
    throw error.syscall
      ? new Error(`cannot write ${path}: ${error.message.split(",")[0]}; choose another file`)
      : error;
  });
  print(`${path} is written. It opens only with the master key, which is not in it.`);
}

export async function backup(path: string): Promise<void> {
  if (path === "-" && process.stdout.isTTY) throw new UsageError("a backup is not text; redirect it, or name a file");
  await withApi("backup", (api) =>
    path === "-" ? pipeline(piecesFrom(api), process.stdout, { end: false }) : writeTo(path, api),
  );
}
