// Sends manifests to the server, and shows the result of an apply.

import { type Applied, type ApplyResponse, type PlanResponse, Reference } from "../../libs/api/index.js";
import { kinds, toResource } from "../../libs/api/kinds.js";
import type { Manifest } from "../../libs/model/admission/manifest-reader.js";
import { describeDestruction } from "../../libs/model/destruction/describe.js";
import { printMessage } from "../../libs/model/manifest/print.js";
import { InvalidManifestError, problemsFrom } from "../../libs/model/manifest/source.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { qualifiedName } from "../output/names.js";
import { print, printNote, warn } from "../output/terminal.js";
import type { SystemApi } from "../sdk/client.js";
import { OakumError } from "../sdk/error.js";
import { getOne } from "./resources.js";
import { type WaitLimits, waitForApplied } from "./wait.js";

type ApplyReportOptions = OutputOptions & Readonly<{ wait?: boolean; timeout: number }>;

/** Rewrites the server's objections so that each names its place in the manifest's files. */
function locateViolations(error: unknown, manifest: Manifest): unknown {
  if (!(error instanceof OakumError)) return error;
  const problems = problemsFrom(error.violations);
  if (problems.length === 0) return error;

  // An error has room for only a limited number of violations, but its message begins with their total number.
  const total = Number.parseInt(error.message, 10) || 0;
  return new InvalidManifestError(manifest.locate(problems), Math.max(0, total - problems.length));
}

export async function planManifest(system: SystemApi, manifest: Manifest): Promise<PlanResponse> {
  try {
    return await system.plan({ resources: manifest.entries.map(toResource) });
  } catch (error) {
    throw locateViolations(error, manifest);
  }
}

export async function applyManifest(
  system: SystemApi,
  manifest: Manifest,
  { allowDestroy }: Readonly<{ allowDestroy?: boolean }> = {},
): Promise<ApplyResponse> {
  try {
    return await system.apply({ resources: manifest.entries.map(toResource), allowDestroy });
  } catch (error) {
    throw locateViolations(error, manifest);
  }
}

/** Applies a manifest, and shows progress until its resources have converged. */
export async function applyAndWait(system: SystemApi, manifest: Manifest, limits: WaitLimits): Promise<void> {
  const { results } = await applyManifest(system, manifest);
  await waitForApplied(system, results, limits);
}

function printApplied({ results, destructions }: ApplyResponse, { output }: OutputOptions): void {
  const items = results.map((result) => printMessage("oakum.system.v1.Applied", result));
  if (output) {
    const destroyed = destructions.map((destruction) => printMessage("oakum.common.v1.Destruction", destruction));
    printData(destroyed.length > 0 ? { items, destructions: destroyed } : { items }, output);
    return;
  }

  for (const [index, { resource = Reference.create() }] of results.entries()) {
    print(`${resource.kind} ${qualifiedName(resource)} ${items[index]?.outcome}`);
  }
  print(...destructions.map((destruction) => describeDestruction(destruction)));
}

/** Says what each applied cluster has left undone on purpose, and how to let it continue. */
async function printRestingWaits(
  system: SystemApi,
  results: readonly Applied[],
  { output }: OutputOptions,
): Promise<void> {
  // With --output, standard output must hold nothing but the data.
  const printLine = output ? printNote : print;

  for (const { resource } of results) {
    if (resource?.kind !== kinds.cluster.name) continue;
    const cluster = await getOne(system, kinds.cluster, resource.project, resource.name);
    for (const { resting, message, release: remedy } of cluster.status.waits) {
      if (resting && remedy) printLine(`Cluster ${qualifiedName(resource)}: ${message}; to go on: ${remedy}`);
    }
  }
}

/**
 * Shows what an apply has stored and what that destroys. With `--wait`, it then waits for the resources to converge.
 */
export async function finishApply(
  system: SystemApi,
  response: ApplyResponse,
  options: ApplyReportOptions,
): Promise<void> {
  printApplied(response, options);
  warn(response.warnings);
  if (!options.wait) return;

  await waitForApplied(system, response.results, { timeoutMs: options.timeout });
  await printRestingWaits(system, response.results, options);
}
