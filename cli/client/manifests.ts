import type { ApplyRequest, PlanRequest } from "../../libs/api/index.js";
import { toResource } from "../../libs/api/kinds.js";
import { type Manifest, type ReadOptions, readManifest } from "../../libs/model/admission/read-manifest.js";
import { readSources } from "../../libs/model/manifest/files.js";
import { InvalidManifestError, problemsFrom, type Source } from "../../libs/model/manifest/source.js";
import type { ApiError } from "../../libs/rpc/errors.js";
import { requireResources } from "./require-resources.js";

export type FileOptions = Readonly<{ file: string[] }>;

export async function manifestWith(sources: readonly Source[], options: ReadOptions): Promise<Manifest> {
  return requireResources(await readManifest(sources, options), sources);
}

export function manifestFrom(sources: readonly Source[], partial: boolean): Promise<Manifest> {
  return manifestWith(sources, { partial });
}

export async function loadManifest({ file }: FileOptions, partial: boolean): Promise<Manifest> {
  return manifestFrom(await readSources(file), partial);
}

/** Sends a manifest, and reports the server's objections at their places in the files. */
export async function submit<T>(
  manifest: Manifest,
  call: (request: ApplyRequest & PlanRequest) => Promise<T>,
): Promise<T> {
  try {
    return await call({ resources: manifest.entries.map(toResource), matchGenerations: false, deletions: undefined });
  } catch (error) {
    const problems = problemsFrom((error as Partial<ApiError>).violations ?? []);
    if (problems.length === 0) throw error;
    // An error has room for only so many, and its message begins with their number.
    const total = Number.parseInt((error as ApiError).message, 10) || 0;
    throw new InvalidManifestError(manifest.locate(problems), Math.max(0, total - problems.length));
  }
}
