import { existsSync, readFileSync } from "node:fs";
import { parseEnv } from "node:util";
import { isRoot } from "../base/folders.js";
import { SERVER_PATHS } from "./layout.js";

/**
 * Reads a setting of the packaged server, if root is working on that server's data folder. A command such as
 * `oakum restore` must use the same database and master key as the service, which gets its settings from systemd.
 */
export function packagedSetting(dataDir: string, name: string): string | undefined {
  if (dataDir !== SERVER_PATHS.data || !isRoot() || !existsSync(SERVER_PATHS.settings)) return undefined;
  const settings: object = parseEnv(readFileSync(SERVER_PATHS.settings, "utf8"));
  return new Map<string, string>(Object.entries(settings)).get(name);
}
