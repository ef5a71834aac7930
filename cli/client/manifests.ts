import type { Manifest } from "../../libs/model/admission/manifest-reader.js";
import { type ReadOptions, readManifest } from "../../libs/model/admission/read-manifest.js";
import { readSources } from "../../libs/model/manifest/files.js";
import type { Source } from "../../libs/model/manifest/source.js";
import { requireResources } from "./require-resources.js";

/** Parses and checks manifests, and prints their warnings. It fails if they declare nothing. */
export async function checkManifest(sources: readonly Source[], options: ReadOptions): Promise<Manifest> {
  return requireResources(await readManifest(sources, options), sources);
}

/** Reads and checks the files and folders that `--file` names. */
export async function loadManifest(paths: readonly string[], options: ReadOptions): Promise<Manifest> {
  return checkManifest(await readSources(paths), options);
}
