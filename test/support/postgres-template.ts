// A first start runs initdb and keeps a copy of Postgres's programs, which together cost as much as the rest of the
// start. Tests therefore copy an empty database that was made once, and share one copy of the programs.
import { cpSync, existsSync, mkdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { startDataFolderServer } from "../../cli/server/postgres/data-folder-server.js";
import { findPostgres } from "../../cli/server/postgres/programs.js";
import { digestOf } from "../../libs/base/digest.js";
import { packageFile } from "../../libs/base/package-files.js";
import { scratch } from "./scratch.js";
import { cached } from "./tool-cache.js";

let template;

/** Resolves to a data folder in the cache. A new one is made when Postgres, or the code that runs initdb, changes. */
async function findOrMakeTemplate() {
  const { binDir } = await findPostgres(undefined, console.error);
  const { size, mtimeMs } = statSync(join(binDir, "postgres"));
  const initdbCode = readFileSync(packageFile("dist/cli/server/postgres/server.js"), "utf8");
  const version = digestOf([binDir, size, mtimeMs, initdbCode]).slice(0, 12);
  return cached(`postgres-template-${version}`, async (draft) => {
    // The server runs in a temporary folder, where tests that look for leftover processes know to ignore it.
    const dataDir = scratch();
    const server = await startDataFolderServer(dataDir, console.error);
    await server.stop();
    cpSync(dataDir, draft, { recursive: true });
  });
}

/** Puts an empty database into the folder of an embedded Postgres, unless the folder exists. */
export async function seedPostgresFolder(folder) {
  template ??= await findOrMakeTemplate();
  if (existsSync(folder)) return;
  // Postgres refuses a data directory that others may read.
  mkdirSync(join(folder, "data"), { recursive: true, mode: 0o700 });
  cpSync(join(template, "postgres/data"), join(folder, "data"), { recursive: true });
}

/** Gives a data folder that does not exist yet an empty database, and the kept programs that go with it. */
export async function seedDataFolder(dataDir) {
  if (existsSync(dataDir)) return;
  await seedPostgresFolder(join(dataDir, "postgres"));
  const programs = join(template, "postgres-programs");
  if (existsSync(programs)) symlinkSync(programs, join(dataDir, "postgres-programs"));
}
