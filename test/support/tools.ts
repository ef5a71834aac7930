import { join } from "node:path";
import { cacheDir } from "../../libs/base/folders.js";
import { findProgram, isExecutable, run } from "../../libs/base/programs.js";

/** A program from conda-forge, or from the PATH unless a package and version are named. Resolves to `{ path }` or `{ obstacle }`. */
export async function condaTool(name, pinned) {
  const prefix = join(cacheDir(), "test-tools", pinned ?? name);
  const path = (!pinned && findProgram(name)) || join(prefix, "bin", name);
  if (isExecutable(path)) return { path };
  if (!findProgram("micromamba"))
    return { obstacle: `${name} is not installed, and there is no micromamba to fetch it with` };
  await run([
    "micromamba",
    "create",
    "--yes",
    "--quiet",
    "--prefix",
    prefix,
    "--channel",
    "conda-forge",
    pinned ?? name,
  ]);
  return { path };
}
