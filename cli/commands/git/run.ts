import { conditionOf, isReady, READY } from "../../../libs/api/conditions.js";
import type { GitSource } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { UsageError } from "../../../libs/base/errors.js";
import { count } from "../../../libs/base/text.js";
import { printResource } from "../../../libs/model/manifest/print.js";
import { withServer } from "../../client/connect.js";
import { findSource, listOwnedBy, setSourcePaused } from "../../client/git-sources.js";
import { waitForConverged } from "../../client/wait.js";
import { type OutputOptions, printData } from "../../output/formats.js";
import { print, warn } from "../../output/terminal.js";
import type { Client, TopologyApi } from "../../sdk/client.js";
import type { RunSourceOptions, SourceOptions, SyncSourceOptions } from "./command.js";

/** Makes the server fetch and apply a source now, and resolves to the source as it is afterwards. */
async function syncNow(
  topology: TopologyApi,
  { metadata }: Whole<GitSource>,
  acceptRewrite = false,
): Promise<Whole<GitSource>> {
  const synced = await topology.syncGitSource({ project: metadata.project, name: metadata.name, acceptRewrite });
  return kinds.gitSource.complete(synced);
}

/** Prints the outcome of a sync. It throws unless the newest commit is applied and the current file is pushed. */
function reportSync(source: Whole<GitSource>, { output }: OutputOptions): void {
  const { metadata, status } = source;
  if (output) printData(printResource({ kind: kinds.gitSource, resource: source }), output);
  for (const { resource, reason } of status.leftovers) {
    warn([`${resource?.kind} ${resource?.name} is no longer declared, and stays: ${reason}`]);
  }

  const ready = conditionOf(source, READY);
  if (ready?.reason === "InvalidCommit") {
    throw new UsageError([`commit ${status.commit} changes nothing:`, ...status.problems].join("\n"));
  }
  if (!isReady(source)) throw new Error(`GitSource ${metadata.name}: ${ready?.message}`);

  const resources = count(status.resources.length, "resource");
  if (!output) print(`GitSource ${metadata.name} is at commit ${status.appliedCommit}, with ${resources}.`);
}

/** The time left is rounded to whole seconds, because a timeout's message shows it. */
function timeLeftMs(deadlineMs: number): number {
  const seconds = Math.round((deadlineMs - performance.now()) / 1_000);
  return Math.max(1, seconds) * 1_000;
}

/**
 * Waits until what a source declares has converged, and syncs again. A commit that arrives meanwhile is waited for too.
 */
async function waitUntilConverged(
  { system, topology }: Client,
  synced: Whole<GitSource>,
  deadlineMs: number,
): Promise<Whole<GitSource>> {
  let source = synced;
  let convergedCommit = "";
  while (isReady(source) && source.status.appliedCommit !== convergedCommit) {
    const declaredUids = new Set(source.status.resources.map(({ uid }) => uid));
    const owned = await listOwnedBy(system, source);
    const declared = owned.filter(({ resource }) => declaredUids.has(resource.metadata.uid));
    await waitForConverged(system, declared, { timeoutMs: timeLeftMs(deadlineMs) });

    convergedCommit = source.status.appliedCommit;
    source = await syncNow(topology, source);
  }
  return source;
}

export function syncSource(name: string | undefined, options: SyncSourceOptions): Promise<void> {
  return withServer("git sync", async ({ system, topology }) => {
    const source = await findSource(system, options.project, name);
    reportSync(await syncNow(topology, source, options.acceptRewrite), options);
  });
}

export async function runSource(name: string | undefined, options: RunSourceOptions): Promise<void> {
  if (!options.once && !options.untilReady) {
    throw new UsageError("give --once or --until-ready; the server itself runs a source for good");
  }

  const deadlineMs = performance.now() + options.timeout;
  await withServer("git run", async (client) => {
    const source = await findSource(client.system, options.project, name);
    const synced = await syncNow(client.topology, source);
    reportSync(options.untilReady ? await waitUntilConverged(client, synced, deadlineMs) : synced, options);
  });
}

export function pauseSource(name: string | undefined, { project }: SourceOptions): Promise<void> {
  return withServer("git pause", async ({ system }) => {
    const source = await findSource(system, project, name);
    await setSourcePaused(system, source, true);
    print(`GitSource ${source.metadata.name} is paused.`);
  });
}

export function resumeSource(name: string | undefined, { project }: SourceOptions): Promise<void> {
  return withServer("git resume", async ({ system }) => {
    const source = await findSource(system, project, name);
    await setSourcePaused(system, source, false);
    print(`GitSource ${source.metadata.name} runs again.`);
  });
}
