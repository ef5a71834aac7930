import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

/** The build defines this in the agent's bundle, which has no package.json beside it. */
declare const OAKUM_RELEASE: string | undefined;

/**
 * Returns the path of a file that ships with oakum. At run time this module is in `dist/libs/base` or
 * `dist/cli/bundled`.
 */
export function packageFile(relativePath: string): string {
  return fileURLToPath(new URL(`../../../${relativePath}`, import.meta.url));
}

/** Returns the version of this release of oakum, such as `0.1.0`. */
export function release(): string {
  if (typeof OAKUM_RELEASE === "string") return OAKUM_RELEASE;
  return (JSON.parse(readFileSync(packageFile("package.json"), "utf8")) as { version: string }).version;
}
