import type { Resource } from "../../libs/api/generated/messages.js";
import { toResource } from "../../libs/api/kinds.js";
import { InvalidManifestError } from "../../libs/model/manifest/source.js";
import { OakumError } from "./error.js";

/** Can be given to `system.apply` and `system.plan` as it is. */
export type Manifest = Readonly<{ resources: Resource[]; warnings: string[] }>;

const invalid = (message: string): OakumError => new OakumError("INVALID_ARGUMENT", "INVALID_MANIFEST", message);

/**
 * Reads YAML or JSON as `oakum apply` does, with no server. It fails with the reason `INVALID_MANIFEST`,
 * and a line of `FILE:LINE:COLUMN: field: what is wrong` for each problem.
 */
export async function parseManifest(
  text: string,
  { file = "manifest" }: Readonly<{ file?: string }> = {},
): Promise<Manifest> {
  // The rules are slow to load, and many programs only read.
  const { readManifest } = await import("../../libs/model/admission/read-manifest.js");
  try {
    const { entries, warnings } = await readManifest([{ file, bytes: Buffer.from(text) }], { partial: true });
    if (entries.length === 0) throw invalid(`no resource is declared in ${file}`);
    return { resources: entries.map(toResource), warnings: [...warnings] };
  } catch (error) {
    throw error instanceof InvalidManifestError ? invalid(error.message) : error;
  }
}
