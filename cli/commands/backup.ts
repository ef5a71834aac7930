import { createReadStream } from "node:fs";
import { replaceFile } from "../../libs/base/files.js";
import { stopper } from "../../libs/base/waiting.js";
import { readBackup } from "../../libs/store/backup.js";
import { withApi } from "../client/connect.js";
import { print } from "../output/terminal.js";

/** An earlier file of that name stays until the new one has been read back whole. */
export async function backup(path: string): Promise<void> {
  await withApi("backup", (api) =>
    replaceFile(path, "", 0o600, async (file, draftPath) => {
      for await (const { data } of api.backup({}, stopper().signal)) await file.writeFile(data);
      await readBackup(createReadStream(draftPath));
    }).catch((error: NodeJS.ErrnoException) => {
      throw error.syscall
        ? new Error(`cannot write ${path}: ${error.message.split(",")[0]}; choose another file`)
        : error;
    }),
  );
  print(`${path} is written. It opens only with the master key, which is not in it.`);
}
