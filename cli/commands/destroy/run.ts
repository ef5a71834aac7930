import type { GitSource, Reference } from "../../../libs/api/index.js";
import { type Entry, isKind, kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { UsageError } from "../../../libs/base/errors.js";
import { groupBy } from "../../../libs/base/order.js";
import { count, listSome } from "../../../libs/base/text.js";
import { withServer } from "../../client/connect.js";
import { findSource, listOwnedBy, setSourcePaused } from "../../client/git-sources.js";
import { loadManifest } from "../../client/manifests.js";
import { printEffectOnHosts } from "../../client/profile-deletion.js";
import { getOne, toEntries } from "../../client/resources.js";
import { formatVolumeNames, listRelatedVolumes, printDeletedVolumes } from "../../client/volumes.js";
import { waitUntilGone } from "../../client/wait.js";
import { qualifiedName } from "../../output/names.js";
import { requireConsent } from "../../output/prompts.js";
import { print, printNote, table } from "../../output/terminal.js";
import type { SystemApi } from "../../sdk/client.js";
import { hasCode, hasReason } from "../../sdk/error.js";
import type { DestroyOptions } from "./command.js";
import { type DestroyPlan, deletionBatches, planDestroy } from "./plan-destroy.js";

const MAX_NAMES_PER_KIND = 20;

function referenceOf({ kind, resource }: Entry): Reference {
  return referenceTo(kind, resource);
}

function ignoreNotFound(error: unknown): undefined {
  if (!hasCode(error, "NOT_FOUND")) throw error;
}

/** Reads the stored form of each declared resource that still exists. */
async function readStored(system: SystemApi, declared: readonly Entry[]): Promise<Entry[]> {
  const stored: Entry[] = [];
  for (const entry of declared.filter(({ kind }) => kind.inProject)) {
    const { project, name } = entry.resource.metadata;
    const resource = await getOne(system, entry.kind, project, name).catch(ignoreNotFound);
    if (resource) stored.push({ kind: entry.kind, resource });
  }
  return stored;
}

/**
 * Tries each deletion as a dry run before anything is deleted, so that one protected cluster does not leave the others
 * destroyed. `expectedReasons` are the refusals that will no longer apply by the time the resource is deleted.
 */
async function requireDeletable(
  system: SystemApi,
  entries: readonly Entry[],
  expectedReasons: readonly string[],
): Promise<void> {
  for (const entry of entries) {
    try {
      await system.delete({ resource: referenceOf(entry), dryRun: true });
    } catch (error) {
      if (!expectedReasons.some((reason) => hasReason(error, reason))) throw error;
    }
  }
}

function printDeleted(entries: readonly Entry[]): void {
  const clusters = entries.filter((entry) => isKind(entry, kinds.cluster));
  const machineCount = clusters.reduce((total, { resource }) => total + resource.status.machines, 0);
  const rows = [...groupBy(entries, ({ kind }) => kind.name)].map(([kindName, ofKind]) => {
    const names = ofKind.map(({ resource }) => qualifiedName(resource.metadata));
    return [`  ${kindName}`, listSome(names, MAX_NAMES_PER_KIND)];
  });
  printNote(`These go, with the clusters' ${count(machineCount, "machine")}:`, ...table(rows));
}

function printKept({ keptVolumes, keptForVolumes }: DestroyPlan): void {
  if (keptVolumes.length === 0) return;
  printNote(`These volumes are kept, unless you pass --delete-volumes: ${formatVolumeNames(keptVolumes)}`);

  const titles = keptForVolumes.map(({ kind, resource }) => `${kind.name} ${qualifiedName(resource.metadata)}`);
  if (titles.length > 0) printNote(`With them stay: ${listSome(titles)}`);
}

/**
 * Only a profile with a selector can affect a host that stays. One that a cluster lists goes after the cluster's
 * machines.
 */
function isProfileWithSelector(entry: Entry): boolean {
  return isKind(entry, kinds.hostProfile) && entry.resource.spec.selector !== undefined;
}

async function deleteBatch(system: SystemApi, batch: readonly Entry[], timeoutMs: number): Promise<void> {
  for (const entry of batch) await system.delete({ resource: referenceOf(entry), dryRun: false }).catch(ignoreNotFound);

  for (const { kind, resource } of batch) {
    const { project, uid, finalizers } = resource.metadata;
    if (finalizers.length > 0) await waitUntilGone(system, kind, project, uid, { timeoutMs });
    print(`${kind.name} ${qualifiedName(resource.metadata)} deleted`);
  }
}

/**
 * Destroys the declared resources, and then their source if they have one. The command can be run again after a
 * failure, because the source stays, paused, until everything that it declared is gone.
 */
async function destroy(
  system: SystemApi,
  declared: readonly Entry[],
  source: Whole<GitSource> | undefined,
  options: DestroyOptions,
): Promise<void> {
  const plan = planDestroy(declared, await listRelatedVolumes(system, declared), options);
  const sourceEntries = source ? toEntries(kinds.gitSource, [source]) : [];
  const everything = [...plan.deleted, ...sourceEntries];
  if (everything.length === 0) {
    printKept(plan);
    print("Nothing is left to destroy.");
    return;
  }

  await requireDeletable(system, everything, source ? ["IN_USE", "OWNED_BY_GIT"] : ["IN_USE"]);
  printDeleted(everything);
  printKept(plan);
  printDeletedVolumes(plan.deletedVolumes);
  await printEffectOnHosts(system, plan.deleted.filter(isProfileWithSelector).map(referenceOf));
  if (!options.yes) await requireConsent("Destroy them?", "destroyed");

  if (source) await setSourcePaused(system, source, true);
  for (const batch of [...deletionBatches(plan), sourceEntries]) await deleteBatch(system, batch, options.timeout);
}

export async function run(options: DestroyOptions): Promise<void> {
  if (options.file !== undefined) {
    const manifest = await loadManifest(options.file, { partial: true });
    await withServer("destroy", async ({ system }) => {
      await destroy(system, await readStored(system, manifest.entries), undefined, options);
    });
  } else if (options.source !== undefined) {
    await withServer("destroy", async ({ system }) => {
      const source = await findSource(system, options.project, options.source);
      await destroy(system, await listOwnedBy(system, source), source, options);
    });
  } else {
    throw new UsageError("say what to destroy, with --source NAME or -f PATH");
  }
}
