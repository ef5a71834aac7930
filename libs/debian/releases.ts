import { quote } from "../base/text.js";

/** The releases that `local` hosts can run, by the name that a machine's `os` gives them. */
export const CODENAMES: ReadonlyMap<string, string> = new Map([
  ["debian-12", "bookworm"],
  ["debian-13", "trixie"],
]);

/**
 * Explains why a `local` host cannot run this `os`, or returns undefined if it can. An empty `os` is the default
 * release.
 */
export function localOsProblem(os: string): string | undefined {
  if (os === "" || CODENAMES.has(os)) return undefined;
  return `the type local has no os ${quote(os)}; give ${[...CODENAMES.keys()].join(" or ")}`;
}

/** Returns the codename that OAKUM_DEBIAN_RELEASE names, if it is set. `trixie`, `13` and `debian-13` mean the same. */
export function chosenCodename(env: NodeJS.ProcessEnv = process.env): string | undefined {
  const name = env.OAKUM_DEBIAN_RELEASE;
  if (!name) return undefined;
  for (const [os, codename] of CODENAMES) {
    if (name === codename || name === os || `debian-${name}` === os) return codename;
  }
  throw new Error(`OAKUM_DEBIAN_RELEASE is ${quote(name)}; give ${[...CODENAMES.values()].join(" or ")}`);
}
