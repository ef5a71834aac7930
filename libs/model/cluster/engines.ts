import type { ClusterClassSpec } from "../../api/index.js";

export type Engines = typeof import("./schemas.js") & typeof import("./expressions.js");

let loaded: Engines | undefined;

export function hasEnginesFor({ variables, patches }: ClusterClassSpec): boolean {
  return loaded !== undefined || variables.length + patches.length === 0;
}

/** The libraries behind variables and patches take a third of a second to load, which most commands need not spend. */
export async function loadEnginesFor(classSpec: ClusterClassSpec): Promise<void> {
  if (hasEnginesFor(classSpec)) return;
  loaded ??= { ...(await import("./schemas.js")), ...(await import("./expressions.js")) };
}

export function engines(): Engines {
  if (loaded === undefined) throw new Error("loadEnginesFor must come before a class's variables or patches are used");
  return loaded;
}
