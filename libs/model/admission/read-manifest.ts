import { KIND_DEFINITIONS } from "../kinds/table.js";
import type { Source } from "../manifest/source.js";
import { type Manifest, type ReadOptions, readManifestOfKinds } from "./manifest-reader.js";

export type { Manifest, ReadOptions };

/** Reads and checks manifests without a server. It throws an InvalidManifestError that has all their problems. */
export function readManifest(sources: readonly Source[], options: ReadOptions): Promise<Manifest> {
  return readManifestOfKinds(KIND_DEFINITIONS, sources, options);
}
