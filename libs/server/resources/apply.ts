import { status } from "@grpc/grpc-js";
import { deepEqual } from "fast-equals";
import type { Reference } from "../../api/index.js";
import { type ApplyRequest, type ApplyResponse, Outcome, type Resource } from "../../api/index.js";
import {
  type AnyResource,
  CLUSTER_FINALIZER,
  classRevisionName,
  type Entry,
  fromResource,
  isKind,
  kinds,
  referenceTo,
} from "../../api/kinds.js";
import { count } from "../../base/text.js";
import { admit } from "../../model/admission/admit.js";
import { type Consent, refusalOf } from "../../model/destruction/consent.js";
import { describeDestruction } from "../../model/destruction/describe.js";
import { findLosses, type Losses } from "../../model/destruction/find-destructions.js";
import { confirmRollout } from "../../model/destruction/rollout-consent.js";
import { newMachine } from "../../model/machine/records.js";
import type { Rights } from "../../rpc/access.js";
import { ApiError, invalidArgument } from "../../rpc/errors.js";
import type { Keyring } from "../../secrets/keyring.js";
import { sealSecretData, unsealSecretData } from "../../secrets/secret-data.js";
import type { Transaction } from "../../store/commit.js";
import { retryConflicts, type Store } from "../../store/store.js";
import { changesAnything, create, type NewEvent, relyOn, update, type Write } from "../../store/writes.js";
import { onlyPauses, requireNotOwned, sourceOf } from "./ownership.js";
import { requireMayChange, requireMayPropose } from "./write-rights.js";

/** An admitted apply that has not been committed. */
export type Proposal = Readonly<{
  /** One for each resource of the request, in its order. */
  declared: readonly (Write & { before: AnyResource | undefined })[];
  /** Class revisions, and checks of what admission relied on. */
  implied: readonly Write[];
  warnings: readonly string[];
  /** The machines that it destroys, by cluster. */
  losses: readonly Losses[];
}>;

/** A user, or a GitSource. */
export type Writer = Readonly<{
  actor: string;
  rights: Rights;
  /** Marks what it declares as that source's. */
  source?: Reference;
  /** Added to its events. */
  note?: string;
  /** In place of the store's own. */
  commit?(transaction: Transaction): Promise<unknown>;
}>;

function sealed(entry: Entry, before: AnyResource | undefined, key: Keyring): Partial<AnyResource> {
  if (!isKind(entry, kinds.secret)) return { spec: entry.resource.spec };
  const { metadata, spec, status } = entry.resource;
  const stored = before && kinds.secret.complete(before).spec.sealed;
  // Sealing is random, so equal values must keep their old bytes to count as unchanged.
  const same = stored && deepEqual(unsealSecretData(key, metadata, stored), spec.data);
  return { spec: { sealed: same ? stored : sealSecretData(key, metadata, spec.data) }, status };
}

function writeFor(entry: Entry, before: AnyResource | undefined, key: Keyring): Write {
  const { kind, resource } = entry;
  const content = sealed(entry, before, key);
  if (before === undefined) {
    if (isKind(entry, kinds.machine)) return newMachine(resource.metadata, resource.spec);
    const finalizers = isKind(entry, kinds.cluster) ? [CLUSTER_FINALIZER] : [];
    return create(kind, { ...content, metadata: { ...resource.metadata, finalizers } });
  }
  const { labels, annotations, source } = resource.metadata;
  return update(kind, before, { ...content, metadata: { ...before.metadata, labels, annotations, source } });
}

function newClassRevision(write: Proposal["declared"][number]): Write[] {
  const { project, name, generation } = write.resource.metadata;
  if (!isKind(write, kinds.clusterClass) || write.before?.metadata.generation === generation) return [];
  const metadata = {
    project,
    name: classRevisionName(name, generation),
    owner: referenceTo(write.kind, write.resource),
  };
  return [create(kinds.clusterClassRevision, { metadata, spec: write.resource.spec })];
}

function eventsOf({ cluster, destructions }: Losses): NewEvent[] {
  const subject = referenceTo(kinds.cluster, cluster);
  return destructions.map((each) => ({ subject, reason: "DestructionRequested", message: describeDestruction(each) }));
}

function consentOf({ source }: Writer, allowDestroy: boolean): Consent {
  return source ? { from: "git" } : { from: "request", allowDestroy };
}

export async function propose(
  store: Store,
  key: Keyring,
  resources: readonly Resource[],
  writer: Writer,
  allowDestroy = false,
): Promise<Proposal> {
  const { rights, source } = writer;
  const input = resources.map((resource, index) => {
    const entry = fromResource(resource);
    if (entry === undefined) throw invalidArgument(`resources[${index}]`, "is empty, or of a kind this release lacks");
    requireMayPropose(rights, entry);
    return entry;
  });
  const { entries, problems, warnings, world } = await admit(input, {
    get: (kind, project, name) => store.get(kind, project, name),
    all: (kind, project) => store.all(kind, project),
  });
  const violations = problems.map(({ index, path, message }) => ({
    field: `resources[${index}]${path && "."}${path}`,
    description: message,
  }));
  const [first] = violations;
  if (first) {
    const summary = `${count(violations.length, "problem")}, so nothing was stored. ${first.field}: ${first.description}`;
    throw new ApiError(status.INVALID_ARGUMENT, "INVALID_RESOURCES", summary, violations);
  }

  const losses = await findLosses(entries, world);
  for (const entry of entries) {
    if (isKind(entry, kinds.rollout))
      losses.push(...(await confirmRollout(entry.resource, world, consentOf(writer, allowDestroy))));
  }

  const declared = [];
  for (const entry of entries) {
    const before = await world.stored(entry.kind, entry.resource.metadata.project, entry.resource.metadata.name);
    // Whoever applies what its source no longer declares takes it over, and it is not pruned.
    entry.resource.metadata.source = source ?? (before && (await sourceOf(store, before)) && before.metadata.source);
    declared.push({ ...writeFor(entry, before, key), before });
  }
  const checks = [...world.relied.values()].map(({ kind, resource }) => relyOn(kind, resource));
  return { declared, implied: [...declared.flatMap(newClassRevision), ...checks], warnings, losses };
}

/** What a plan leaves out, as it changes nothing. */
export async function requireMayCommit(
  store: Store,
  { declared, losses }: Proposal,
  writer: Writer,
  allowDestroy = false,
): Promise<void> {
  const { rights, source } = writer;
  for (const { op, kind, resource, before } of declared.filter(changesAnything)) {
    const isPause = before !== undefined && source === undefined && onlyPauses(before, resource);
    // Stopping a source is part of handling an incident, and reaches nothing.
    if (!(isPause && kind === kinds.gitSource))
      requireMayChange(rights, kind, resource.metadata, op === "create" ? "creating" : "changing");
    if (before && !isPause) await requireNotOwned(store, { kind, resource: before }, source);
  }
  const refusal = refusalOf(losses, consentOf(writer, allowDestroy));
  if (refusal) throw refusal;
}

/** `forecast` names the machines of the groups that shrink. */
export function apply(
  store: Store,
  key: Keyring,
  { resources, matchGenerations, allowDestroy }: ApplyRequest,
  writer: Writer,
  forecast?: (proposal: Proposal) => Promise<void>,
): Promise<ApplyResponse> {
  return retryConflicts(async () => {
    const proposal = await propose(store, key, resources, writer, allowDestroy);
    const { declared, implied, warnings } = proposal;
    const { actor, note = "" } = writer;
    const stale = declared.find(
      ({ before }, at) =>
        matchGenerations && (before?.metadata.generation ?? 0) !== resources[at]?.kind?.value.metadata?.generation,
    );
    if (stale)
      throw new ApiError(
        status.ABORTED,
        "EDITED_SINCE",
        `${stale.kind.name} ${stale.resource.metadata.name} has been edited since it was read; read it again`,
      );
    const changed = declared.filter(changesAnything);
    await requireMayCommit(store, proposal, writer, allowDestroy);
    await forecast?.(proposal);
    if (changed.length > 0) {
      // An unchanged resource is only relied on, so that a write of its status meanwhile is no conflict.
      const unchanged = declared.filter(({ op }) => op === "keep").map(({ kind, resource }) => relyOn(kind, resource));
      const events = changed.map(({ op, kind, resource }) => ({
        subject: referenceTo(kind, resource),
        reason: op === "create" ? "Created" : "Updated",
        message: `applied generation ${resource.metadata.generation}${note}`,
      }));
      const transaction = {
        writes: [...changed, ...unchanged, ...implied],
        events: [...events, ...proposal.losses.flatMap(eventsOf)],
        actor,
      };
      await (writer.commit?.(transaction) ?? store.commit(transaction));
    }
    const results = declared.map(({ op, kind, resource }) => ({
      resource: referenceTo(kind, resource),
      outcome: op === "create" ? Outcome.CREATED : op === "update" ? Outcome.UPDATED : Outcome.UNCHANGED,
      generation: resource.metadata.generation,
    }));
    return {
      results,
      warnings: [...warnings],
      destructions: proposal.losses.flatMap(({ destructions }) => destructions),
    };
  });
}
