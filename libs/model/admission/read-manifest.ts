import type { Source } from "../manifest/source.js";
import { type Manifest, type ReadOptions, readManifestOfKinds } from "./manifest-reader.js";
import { ALL_RULES } from "./rules.js";

export type { Manifest, ReadOptions };

/** Reads and checks manifests without a server. It throws an InvalidManifestError that has all their problems. */
export function readManifest(sources: readonly Source[], options: ReadOptions): Promise<Manifest> {
  return readManifestOfKinds(ALL_RULES, sources, options);
}
