import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { withLock } from "../base/file-lock.js";
import { cacheDir } from "../base/folders.js";
import { tryRun } from "../base/programs.js";

/**
 * Fetches this machine's package lists into oakum's cache, which needs no root and leaves the
 * machine's own lists alone. Resolves to the options that make apt's programs use them.
 */
export async function fetchPrivateLists(signal?: AbortSignal): Promise<string[]> {
  const folder = join(cacheDir(), "apt");
  for (const part of ["lists", "cache/archives"]) await mkdir(join(folder, part, "partial"), { recursive: true });
  const options = [`-oDir::State::Lists=${folder}/lists`, `-oDir::Cache=${folder}/cache`, "-oAPT::Sandbox::User=root"];
  // One dead third-party source fails the update, though the lists that matter have arrived.
  await withLock(join(folder, "lock"), signal, () => tryRun(["apt-get", ...options, "update"], { signal }));
  return options;
}
