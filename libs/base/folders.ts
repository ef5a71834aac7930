import { homedir } from "node:os";
import { join, resolve } from "node:path";

export function isRoot(): boolean {
  return process.getuid?.() === 0;
}

/** Returns the folder in which a server keeps its data, unless a flag names another. */
export function defaultDataDir(): string {
  if (process.env.OAKUM_DATA_DIR) return resolve(process.env.OAKUM_DATA_DIR);
  if (isRoot()) return "/var/lib/oakum";
  return join(process.env.XDG_DATA_HOME || join(homedir(), ".local/share"), "oakum");
}

/** Returns the folder for whatever can be downloaded or built again. All installations of one user share it. */
export function cacheDir(): string {
  if (process.env.OAKUM_CACHE_DIR) return resolve(process.env.OAKUM_CACHE_DIR);
  if (isRoot()) return "/var/cache/oakum";
  return join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "oakum");
}
