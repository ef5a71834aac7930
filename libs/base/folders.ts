import { homedir } from "node:os";
import { join, resolve } from "node:path";

export function isRoot(): boolean {
  return process.getuid?.() === 0;
}

export function defaultDataDir(): string {
  if (process.env.OAKUM_DATA_DIR) return resolve(process.env.OAKUM_DATA_DIR);
  return isRoot() ? "/var/lib/oakum" : join(process.env.XDG_DATA_HOME || join(homedir(), ".local/share"), "oakum");
}

/** For what can be fetched again. All installations of one user share it. */
export function cacheDir(): string {
  if (process.env.OAKUM_CACHE_DIR) return resolve(process.env.OAKUM_CACHE_DIR);
  return isRoot() ? "/var/cache/oakum" : join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "oakum");
}
