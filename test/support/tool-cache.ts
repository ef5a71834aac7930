// What tests fetch or build once. Test files run side by side, so each entry is made under a lock.
import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { withLock } from "../../libs/base/file-lock.js";
import { cacheDir } from "../../libs/base/folders.js";
import { run } from "../../libs/base/programs.js";

const toolPath = (name) => join(cacheDir(), "test-tools", name);

/** Runs `work` while no other process holds the lock of this name. */
export function withToolLock(name, work) {
  mkdirSync(toolPath(""), { recursive: true });
  return withLock(toolPath(`${name}.lock`), undefined, work);
}

/** Resolves to a folder in the cache, which `fill` makes unless it is there. */
export async function cached(name, fill) {
  const folder = toolPath(name);
  if (existsSync(folder)) return folder;
  await withToolLock(name, async () => {
    if (existsSync(folder)) return;
    const draft = `${folder}.draft`;
    rmSync(draft, { recursive: true, force: true });
    await fill(draft);
    renameSync(draft, folder);
  });
  return folder;
}

/**
 * Resolves to a folder in the cache with these packages of conda-forge. Their files name that folder,
 * so it cannot be filled as a draft and renamed. A marker file shows that it is complete.
 */
export async function condaEnvironment(name, packages) {
  const prefix = toolPath(name);
  const marker = join(prefix, ".complete");
  if (existsSync(marker)) return prefix;
  // One lock serves all environments, because they share micromamba's own cache of packages.
  await withToolLock("micromamba", async () => {
    if (existsSync(marker)) return;
    rmSync(prefix, { recursive: true, force: true });
    await run(["micromamba", "create", "--yes", "--prefix", prefix, "--channel", "conda-forge", ...packages]);
    writeFileSync(marker, "");
  });
  return prefix;
}
