// Reads what an installation keeps in its data folder.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Keyring } from "../../libs/secrets/keyring.js";

/** Returns the keyring of the folder's master key. It follows later changes of the file. */
export function keyringOf({ dataDir }) {
  const path = join(dataDir, "master.key");
  return new Keyring(() => readFileSync(path, "utf8"), path);
}

/** Returns the process id of the folder's embedded Postgres. */
export function postgresPidOf({ dataDir }) {
  return Number.parseInt(readFileSync(join(dataDir, "postgres/data/postmaster.pid"), "utf8"), 10);
}

/** Returns the sorted paths of those files of the simulated provider that match. */
export function simulatedFilesOf({ dataDir }, pattern) {
  const folder = join(dataDir, "simulated");
  const paths = readdirSync(folder, { recursive: true }).filter((path) => pattern.test(path));
  return paths.sort().map((path) => join(folder, path));
}

/** Returns one path for each instance that the simulated provider runs, whether oakum knows of it or not. */
export function simulatedInstancesOf(oakum) {
  return simulatedFilesOf(oakum, /instance\.json$/);
}
