// Loads the libraries for variables and patches only when a class needs them. They take a third of a second to load,
// which most commands need not spend.
import type { ClusterClassSpec } from "../../api/index.js";

export type Engines = typeof import("./schemas.js") & typeof import("./expressions.js");

let loaded: Engines | undefined;

/** Whether the class can be used now: it needs no engines, or they are loaded. */
export function hasEnginesFor({ variables, patches }: ClusterClassSpec): boolean {
  return loaded !== undefined || variables.length + patches.length === 0;
}

export async function loadEnginesFor(classSpec: ClusterClassSpec): Promise<void> {
  if (hasEnginesFor(classSpec)) return;
  loaded ??= { ...(await import("./schemas.js")), ...(await import("./expressions.js")) };
}

/** Returns the engines, which `loadEnginesFor` must have loaded. */
export function engines(): Engines {
  if (loaded === undefined) throw new Error("loadEnginesFor must come before a class's variables or patches are used");
  return loaded;
}
