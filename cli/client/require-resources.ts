import { UsageError } from "../../libs/base/errors.js";
import type { Manifest } from "../../libs/model/admission/manifest-reader.js";
import type { Source } from "../../libs/model/manifest/source.js";
import { warn } from "../output/terminal.js";

/** Prints a manifest's warnings, and refuses a manifest that declares nothing. */
export function requireResources(manifest: Manifest, sources: readonly Source[]): Manifest {
  warn(manifest.warnings);
  if (manifest.entries.length === 0) {
    throw new UsageError(`no resource is declared in ${sources.map(({ file }) => file).join(", ")}`);
  }
  return manifest;
}
