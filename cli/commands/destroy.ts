import { status } from "@grpc/grpc-js";
import type { Reference, StorageVolume } from "../../libs/api/index.js";
import { declaredKinds, type Entry, isKind, kinds, referenceTo, type Whole } from "../../libs/api/kinds.js";
import { UsageError } from "../../libs/base/errors.js";
import { groupBy } from "../../libs/base/order.js";
import { count, listSome } from "../../libs/base/text.js";
import { ApiError } from "../../libs/rpc/errors.js";
import { type ProjectOptions, withApi } from "../client/connect.js";
import { findSource, ownedBy, pauseSource } from "../client/git-sources.js";
import { loadManifest } from "../client/manifests.js";
import { showEffectOnHosts } from "../client/profile-deletion.js";
import { type Api, getOne } from "../client/resources.js";
import { namesOf, volumesBehind } from "../client/volumes.js";
import { waitUntilGone } from "../client/wait.js";
import { qualified } from "../output/changes.js";
import { print, requireConsent, table, tell } from "../output/terminal.js";

type Options = ProjectOptions &
  Readonly<{ source?: string; file?: string[]; deleteVolumes?: boolean; yes?: boolean; timeout: number }>;

/** Sources first, which would bring things back, and then each kind before those that it can refer to. Projects stay. */
const ORDER = declaredKinds.filter(({ inProject }) => inProject).reverse();

const isGone = (error: unknown): boolean => error instanceof ApiError && error.code === status.NOT_FOUND;
const referenceOf = ({ kind, resource }: Entry): Reference => referenceTo(kind, resource);

async function storedOf(api: Api, declared: readonly Entry[]): Promise<Entry[]> {
  const stored: Entry[] = [];
  for (const {
    kind,
    resource: { metadata },
  } of declared.filter(({ kind }) => kind.inProject)) {
    const resource = await getOne(api, kind, metadata.project, metadata.name).catch((error: unknown) =>
      isGone(error) ? undefined : Promise.reject(error),
    );
    if (resource) stored.push({ kind, resource });
  }
  return stored;
}

/** Found before anything goes, so that one protected cluster does not leave the others destroyed. */
async function requireDeletable(api: Api, doomed: readonly Entry[], isSource: boolean): Promise<void> {
  for (const entry of doomed) {
    await api.delete({ resource: referenceOf(entry), dryRun: true }).catch((error: unknown) => {
      const reason = error instanceof ApiError ? error.reason : "";
      if (reason !== "IN_USE" && !(isSource && reason === "OWNED_BY_GIT")) throw error;
    });
  }
}

async function deleteAll(api: Api, entries: readonly Entry[], timeoutMs: number): Promise<void> {
  for (const entry of entries)
    await api
      .delete({ resource: referenceOf(entry), dryRun: false })
      .catch((error: unknown) => isGone(error) || Promise.reject(error));
  for (const {
    kind,
    resource: { metadata },
  } of entries) {
    if (metadata.finalizers.length > 0) await waitUntilGone(api, kind, metadata.project, metadata.uid, { timeoutMs });
    print(`${kind.name} ${qualified(metadata)} deleted`);
  }
}

/** Kept volumes need their Providers, and those their Secrets. */
function neededBy(volumes: readonly Whole<StorageVolume>[], declared: readonly Entry[]): Entry[] {
  const usedBy = (users: readonly Entry[]): Entry[] =>
    declared.filter(({ kind, resource: { metadata } }) =>
      users.some(
        (user) =>
          user.resource.metadata.project === metadata.project &&
          user.kind.uses(user.resource).some((used) => used.kind === kind.name && used.name === metadata.name),
      ),
    );
  const providers = usedBy(volumes.map((resource) => ({ kind: kinds.volume, resource })));
  return [...providers, ...usedBy(providers)];
}

function describeStaying(volumes: readonly Whole<StorageVolume>[], needed: readonly Entry[]): string[] {
  if (volumes.length === 0) return [];
  const others = needed.map(({ kind, resource }) => `${kind.name} ${qualified(resource.metadata)}`);
  const withThem = others.length > 0 ? [`With them stay: ${listSome(others)}`] : [];
  return [`These volumes are kept, unless you pass --delete-volumes: ${namesOf(volumes)}`, ...withThem];
}

/** It can be run again after a failure: a source stays, paused, until all that it declared has gone. */
export async function destroy(options: Options): Promise<void> {
  const { project, source: name, file, deleteVolumes, yes, timeout } = options;
  if (name === undefined && file === undefined)
    throw new UsageError("say what to destroy, with --source NAME or -f PATH");
  const manifest = file && (await loadManifest({ file }, true));
  await withApi("destroy", async (api) => {
    const source = manifest ? undefined : await findSource(api, project, name);
    const declared = source ? await ownedBy(api, source) : await storedOf(api, manifest?.entries ?? []);
    const volumes = await volumesBehind(api, declared);
    const kept = deleteVolumes ? [] : volumes.filter((volume) => volume.status.used);
    const staying = neededBy(kept, declared);
    const doomed = declared.filter((entry) => !staying.includes(entry));
    const own = source ? [{ kind: kinds.gitSource, resource: source }] : [];
    const all = [...doomed, ...own];
    if (all.length === 0) {
      tell(...describeStaying(kept, staying));
      return print("Nothing is left to destroy.");
    }
    await requireDeletable(api, all, source !== undefined);
    const machines = all.reduce(
      (total, entry) => total + (isKind(entry, kinds.cluster) ? entry.resource.status.machines : 0),
      0,
    );
    const rows = [...groupBy(all, ({ kind }) => kind.name)].map(([kind, some]) => [
      `  ${kind}`,
      listSome(
        some.map(({ resource }) => qualified(resource.metadata)),
        20,
      ),
    ]);
    tell(`These go, with the clusters' ${count(machines, "machine")}:`, ...table(rows));
    tell(...describeStaying(kept, staying));
    if (deleteVolumes && volumes.length > 0)
      tell(`These volumes are deleted, with all their data: ${namesOf(volumes)}`);
    // A profile that a cluster lists goes only after that cluster's machines.
    const hasSelector = (entry: Entry): boolean =>
      isKind(entry, kinds.hostProfile) && entry.resource.spec.selector !== undefined;
    await showEffectOnHosts(api, doomed.filter(hasSelector).map(referenceOf));
    if (!yes) await requireConsent("Destroy them?", "destroyed");

    if (source) await pauseSource(api, source, true);
    const isContainer = (entry: Entry): boolean =>
      isKind(entry, kinds.machine) && entry.resource.spec.container !== undefined;
    await deleteAll(
      api,
      doomed.filter(({ kind }) => kind === kinds.gitSource),
      timeout,
    );
    // A container can be on a cluster's machine, and has to go before it.
    await deleteAll(api, doomed.filter(isContainer), timeout);
    for (const kind of ORDER.filter((each) => each !== kinds.gitSource)) {
      // By now their machines are gone.
      if (kind === kinds.provider && deleteVolumes)
        await deleteAll(
          api,
          volumes.map((resource) => ({ kind: kinds.volume, resource })),
          timeout,
        );
      await deleteAll(
        api,
        doomed.filter((entry) => entry.kind === kind && !isContainer(entry)),
        timeout,
      );
    }
    await deleteAll(api, own, timeout);
  });
}
