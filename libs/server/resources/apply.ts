// Applies resources in two steps: `propose` admits them and works out the writes, and `apply` commits those.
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
  /** One write for each resource of the request, in the same order. */
  declared: readonly (Write & { before: AnyResource | undefined })[];
  /** New class revisions, and checks that what admission read has not changed. */
  implied: readonly Write[];
  warnings: readonly string[];
  /** The machines that the apply destroys, by cluster. */
  losses: readonly Losses[];
}>;

/** Whoever applies or deletes: a user, or a GitSource. */
export type Writer = Readonly<{
  actor: string;
  rights: Rights;
  /** If this is set, the declared resources are marked as belonging to that GitSource. */
  source?: Reference;
  /** Text that is added to the messages of the events. */
  note?: string;
  /** If this is set, it is used instead of the store's own commit. */
  commit?(transaction: Transaction): Promise<unknown>;
}>;

/** Returns the spec to store. A Secret's values are encrypted. */
function sealed(entry: Entry, before: AnyResource | undefined, keyring: Keyring): Partial<AnyResource> {
  if (!isKind(entry, kinds.secret)) return { spec: entry.resource.spec };
  const { metadata, spec, status } = entry.resource;
  const stored = before && kinds.secret.complete(before).spec.sealed;
  // Sealing is random, so equal values must keep their old bytes to count as unchanged.
  const same = stored && deepEqual(unsealSecretData(keyring, metadata, stored), spec.data);
  return { spec: { sealed: same ? stored : sealSecretData(keyring, metadata, spec.data) }, status };
}

function writeFor(entry: Entry, before: AnyResource | undefined, keyring: Keyring): Write {
  const { kind, resource } = entry;
  const content = sealed(entry, before, keyring);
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

/** Admits the resources and works out the writes, or throws. It stores nothing. */
export async function propose(
  store: Store,
  keyring: Keyring,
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
    const ownerInGit = before && (await sourceOf(store, before)) ? before.metadata.source : undefined;
    // A user who applies what its source no longer declares takes it over, so that it is not pruned.
    entry.resource.metadata.source = source ?? ownerInGit;
    declared.push({ ...writeFor(entry, before, keyring), before });
  }
  const checks = [...world.relied.values()].map(({ kind, resource }) => relyOn(kind, resource));
  return { declared, implied: [...declared.flatMap(newClassRevision), ...checks], warnings, losses };
}

/** Checks rights, ownership by git and consent to destruction. A plan skips these checks, as it changes nothing. */
export async function requireMayCommit(
  store: Store,
  { declared, losses }: Proposal,
  writer: Writer,
  allowDestroy = false,
): Promise<void> {
  const { rights, source } = writer;
  for (const { op, kind, resource, before } of declared.filter(changesAnything)) {
    const isPause = before !== undefined && source === undefined && onlyPauses(before, resource);
    // Any operator may pause a GitSource, because that is part of handling an incident and gives no new access.
    if (!(isPause && kind === kinds.gitSource))
      requireMayChange(rights, kind, resource.metadata, op === "create" ? "creating" : "changing");
    if (before && !isPause) await requireNotOwned(store, { kind, resource: before }, source);
  }
  const refusal = refusalOf(losses, consentOf(writer, allowDestroy));
  if (refusal) throw refusal;
}

const OUTCOME_OF_OP: Readonly<Record<string, Outcome>> = { create: Outcome.CREATED, update: Outcome.UPDATED };

/** Throws if any resource has been edited since the generation that the caller read. */
function requireSameGenerations({ declared }: Proposal, resources: readonly Resource[]): void {
  for (const [index, { kind, resource, before }] of declared.entries()) {
    const generationRead = resources[index]?.kind?.value.metadata?.generation;
    if ((before?.metadata.generation ?? 0) === generationRead) continue;
    const message = `${kind.name} ${resource.metadata.name} has been edited since it was read; read it again`;
    throw new ApiError(status.ABORTED, "EDITED_SINCE", message);
  }
}

function transactionOf({ declared, implied, losses }: Proposal, { actor, note = "" }: Writer): Transaction {
  const changed = declared.filter(changesAnything);
  // An unchanged resource is only relied on, so that a write of its status meanwhile is not a conflict.
  const unchanged = declared.filter(({ op }) => op === "keep").map(({ kind, resource }) => relyOn(kind, resource));
  const events = changed.map(({ op, kind, resource }) => ({
    subject: referenceTo(kind, resource),
    reason: op === "create" ? "Created" : "Updated",
    message: `applied generation ${resource.metadata.generation}${note}`,
  }));
  return { writes: [...changed, ...unchanged, ...implied], events: [...events, ...losses.flatMap(eventsOf)], actor };
}

/** Stores all of the resources or none. `forecast` fills in which machines go from the groups that shrink. */
export function apply(
  store: Store,
  keyring: Keyring,
  { resources, matchGenerations, allowDestroy }: ApplyRequest,
  writer: Writer,
  forecast?: (proposal: Proposal) => Promise<void>,
): Promise<ApplyResponse> {
  return retryConflicts(async () => {
    const proposal = await propose(store, keyring, resources, writer, allowDestroy);
    if (matchGenerations) requireSameGenerations(proposal, resources);
    await requireMayCommit(store, proposal, writer, allowDestroy);
    await forecast?.(proposal);

    if (proposal.declared.some(changesAnything)) {
      const transaction = transactionOf(proposal, writer);
      await (writer.commit?.(transaction) ?? store.commit(transaction));
    }

    const results = proposal.declared.map(({ op, kind, resource }) => ({
      resource: referenceTo(kind, resource),
      outcome: OUTCOME_OF_OP[op] ?? Outcome.UNCHANGED,
      generation: resource.metadata.generation,
    }));
    const destructions = proposal.losses.flatMap((losses) => losses.destructions);
    return { results, warnings: [...proposal.warnings], destructions };
  });
}
