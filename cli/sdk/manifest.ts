import type { Resource } from "../../libs/api/generated/messages.js";
import { toResource } from "../../libs/api/kinds.js";
import { InvalidManifestError } from "../../libs/model/manifest/source.js";
import { OakumError } from "./error.js";

/** A parsed manifest. It can be passed directly to `system.apply` and `system.plan`. */
export type Manifest = Readonly<{ resources: Resource[]; warnings: string[] }>;

function invalidManifest(message: string): OakumError {
  return new OakumError("INVALID_ARGUMENT", "INVALID_MANIFEST", message);
}

/**
 * Reads YAML or JSON as `oakum apply` does, without a server. An invalid manifest fails with the reason
 * `INVALID_MANIFEST`. The message then has one line for each problem: `FILE:LINE:COLUMN: field: what is wrong`.
 */
export async function parseManifest(
  text: string,
  { file = "manifest" }: Readonly<{ file?: string }> = {},
): Promise<Manifest> {
  // The admission rules are slow to load, and many programs never parse a manifest.
  const { readManifest } = await import("../../libs/model/admission/read-manifest.js");
  try {
    const { entries, warnings } = await readManifest([{ file, bytes: Buffer.from(text) }], { partial: true });
    if (entries.length === 0) throw invalidManifest(`no resource is declared in ${file}`);
    return { resources: entries.map(toResource), warnings: [...warnings] };
  } catch (error) {
    throw error instanceof InvalidManifestError ? invalidManifest(error.message) : error;
  }
}
