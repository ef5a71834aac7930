import {
  conditionFalse,
  conditionOf,
  conditionTrue,
  READY,
  type Verdict,
  withConditions,
} from "../../../libs/api/conditions.js";
import type { GitSource, GitSourceStatus, Leftover } from "../../../libs/api/index.js";
import type { Entry } from "../../../libs/api/kind.js";
import { kinds, referenceTo, toResource, type Whole } from "../../../libs/api/kinds.js";
import { digestOf } from "../../../libs/base/digest.js";
import { messageOf } from "../../../libs/base/errors.js";
import { count } from "../../../libs/base/text.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { MAX_APPLY_BYTES } from "../../../libs/model/manifest/limits.js";
import { ApiError } from "../../../libs/rpc/errors.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { apply, type Writer } from "../../../libs/server/resources/apply.js";
import { deleteResource } from "../../../libs/server/resources/delete.js";
import type { Transaction } from "../../../libs/store/commit.js";
import { retryConflicts } from "../../../libs/store/store.js";
import { type NewEvent, relyOn, updateStatus } from "../../../libs/store/writes.js";
import { forecastShrinking } from "../plan/forecast-shrinking.js";
import { ageIdentitiesOf, loadSecretsFile } from "./age-key.js";
import { renderCurrent } from "./current-file.js";
import { type DeclaredResources, lastChangeOf, readDesired } from "./desired.js";
import { leftoversAmong, ownedBy, whyKept } from "./leftovers.js";
import { GitError, Repository } from "./repository.js";
import { problemsOf, writerFor } from "./writer.js";

const MAX_PROBLEMS = 50;
const MAX_PROBLEM_LENGTH = 1_000;
const MAX_ERROR_LENGTH = 2_000;

const shortId = (commit: string): string => commit.slice(0, 8);

/** One run of one source. It fetches, applies, prunes and writes back, and then records the outcome in the status. */
export class SyncRun {
  readonly #context: ServiceContext;
  readonly #term: Term;
  readonly #source: Whole<GitSource>;
  /** The status that this run will store. It leaves out `requests` and `accepted`, which API calls change meanwhile. */
  readonly #status: Omit<GitSourceStatus, "requests" | "accepted" | "conditions">;
  readonly #events: Omit<NewEvent, "subject">[] = [];

  constructor(context: ServiceContext, term: Term, source: Whole<GitSource>) {
    const { requests, accepted: _accepted, conditions: _conditions, ...status } = source.status;
    const origin = digestOf([source.spec.url, source.spec.branch]).slice(0, 16);
    this.#context = context;
    this.#term = term;
    this.#source = source;
    this.#status = { ...status, origin, answered: requests, observedGeneration: source.metadata.generation };
    // If the source now points at another repository or branch, the recorded commits no longer mean anything.
    if (origin !== status.origin)
      Object.assign(this.#status, { commit: "", appliedCommit: "", rewrittenTo: "", problems: [] });
  }

  async run(signal: AbortSignal): Promise<void> {
    const { name } = this.#source.metadata;
    const verdict = this.#source.spec.paused
      ? conditionFalse("Paused", `it is paused; run \`oakum git resume ${name}\``)
      : await this.#sync(signal).catch((error: unknown) => {
          this.#term.signal.throwIfAborted();
          const reason = error instanceof GitError ? error.reason : "Failed";
          return conditionFalse(reason, messageOf(error).slice(0, MAX_ERROR_LENGTH));
        });
    await retryConflicts(() => this.#record(verdict));
  }

  async #sync(signal: AbortSignal): Promise<Verdict> {
    const context = this.#context;
    const source = this.#source;
    const identities = source.spec.secrets ? await ageIdentitiesOf(context, source) : [];
    this.#status.recipient = identities.length > 0 ? await (await loadSecretsFile()).recipientOf(identities) : "";
    return Repository.use(context, source, signal, async (repository) => {
      const tip = await repository.fetch(source.spec.branch);
      this.#status.commit = await lastChangeOf(repository, source, tip);
      const verdict =
        (await this.#holdBackRewrite(repository, tip)) ?? (await this.#apply(repository, tip, identities));
      // If the commit has problems, those matter more to the user than a failed push, so they are what is reported.
      await this.#writeBack(repository, tip).catch((error: unknown) => {
        if (this.#status.problems.length === 0) throw error;
      });
      return verdict;
    });
  }

  /**
   * Holds back a commit after a force-push, until someone accepts it or pushes on top of it. A force-push can go back
   * in time by accident, and applying it could delete the resources that were added since.
   */
  async #holdBackRewrite(repository: Repository, tip: string): Promise<Verdict | undefined> {
    const status = this.#status;
    const { name } = this.#source.metadata;
    const { commit, appliedCommit, rewrittenTo } = status;
    const hasMovedOn =
      rewrittenTo !== "" && commit !== rewrittenTo && (await repository.descendsFrom(tip, rewrittenTo));
    if (hasMovedOn || appliedCommit === "" || this.#source.status.accepted === commit) return undefined;
    if (await repository.descendsFrom(tip, appliedCommit)) return undefined;
    const message = `a force-push has dropped the applied commit ${shortId(appliedCommit)}, so ${shortId(commit)} is held back; push a change on top of it, or run \`oakum git sync ${name} --accept-rewrite\``;
    Object.assign(status, { rewrittenTo: commit, problems: [message] });
    return conditionFalse("HistoryRewritten", message);
  }

  async #apply(repository: Repository, tip: string, identities: readonly string[]): Promise<Verdict> {
    const { store, installation } = this.#context;
    const source = this.#source;
    const status = this.#status;
    // Each write requires that this process still leads, and that nobody has edited the source during the run.
    const commit = (transaction: Transaction): Promise<void> =>
      this.#term.commit({ ...transaction, writes: [relyOn(kinds.gitSource, source), ...transaction.writes] });
    const writer = { ...writerFor(source), commit, note: ` from commit ${shortId(status.commit)}` };
    let desired: DeclaredResources | undefined;
    try {
      desired = await readDesired(repository, source, tip, identities);
      const request = { resources: desired.entries.map(toResource), matchGenerations: false };
      const { results } = await apply(store, installation.keyring, request, writer, (proposal) =>
        forecastShrinking(proposal, store),
      );
      status.resources = results.flatMap(({ resource }) => resource ?? []);
    } catch (error) {
      const problems = problemsOf(error, desired);
      if (problems === undefined) throw error;
      status.problems = problems.slice(0, MAX_PROBLEMS).map((line) => line.slice(0, MAX_PROBLEM_LENGTH));
      const more = problems.length > 1 ? ` (and ${count(problems.length - 1, "more problem")})` : "";
      return conditionFalse(
        "InvalidCommit",
        `commit ${shortId(status.commit)} changes nothing: ${status.problems[0]}${more}`,
      );
    }

    if (status.appliedCommit !== status.commit)
      this.#events.push({ reason: "Applied", message: `commit ${status.commit}` });
    Object.assign(status, { appliedCommit: status.commit, rewrittenTo: "", problems: [] });
    status.leftovers = await this.#prune(desired, writer);
    return conditionTrue("Applied", `commit ${shortId(status.commit)}`);
  }

  /** Deletes the resources that git no longer declares. Returns those that stay, each with the reason. */
  async #prune(desired: DeclaredResources, writer: Writer): Promise<Leftover[]> {
    const owned = await ownedBy(this.#context.store, this.#source);
    const leftovers: Leftover[] = [];
    for (const entry of leftoversAmong(owned, desired.entries)) {
      if (entry.resource.metadata.deletingSince) continue;
      const reason = whyKept(entry, this.#source) ?? (await this.#tryToDelete(entry, writer));
      if (reason === undefined) continue;

      const resource = referenceTo(entry.kind, entry.resource);
      leftovers.push({ resource, reason });
      const isKnown = this.#status.leftovers.some((known) => known.resource?.uid === resource.uid);
      if (!isKnown)
        this.#events.push({
          reason: "Leftover",
          message: `${resource.kind} ${resource.name} stays: ${reason}`,
          warning: true,
        });
    }
    return leftovers;
  }

  /** Returns why the deletion was refused, or undefined if it has started. */
  async #tryToDelete({ kind, resource }: Entry, writer: Writer): Promise<string | undefined> {
    try {
      await deleteResource(this.#context.store, kind, referenceTo(kind, resource), false, writer);
      return undefined;
    } catch (error) {
      if (error instanceof ApiError) return error.message;
      throw error;
    }
  }

  async #writeBack(repository: Repository, tip: string): Promise<void> {
    const { store } = this.#context;
    const { metadata, spec } = this.#source;
    if (spec.current === "") return;
    const owned = await ownedBy(store, this.#source);
    const machines = await store.all(kinds.machine, metadata.project);
    const message = `Report the state of ${metadata.name} [skip ci]`;
    const text = renderCurrent(metadata.name, this.#status, owned, machines);
    await repository.push(
      { branch: spec.branch, tip, path: spec.current, message, maxBytes: 4 * MAX_APPLY_BYTES },
      () => text,
    );
  }

  async #record(verdict: Verdict): Promise<void> {
    const { project, name, uid, generation } = this.#source.metadata;
    const source = await this.#context.store.get(kinds.gitSource, project, name);
    if (source?.metadata.uid !== uid) return;

    // If the source was edited, that cut this run short. The next run sets the Ready condition instead.
    const wasEdited = source.metadata.generation !== generation;
    const conditions = withConditions(source.status.conditions, wasEdited ? {} : { [READY]: verdict }, new Date());
    // An accepted force-push is forgotten once it has been applied.
    const isAcceptanceUsed = source.status.accepted === this.#status.appliedCommit;
    const accepted = isAcceptanceUsed ? "" : source.status.accepted;

    const events = [...this.#events];
    const isNewFailure = verdict.reason !== "Applied" && verdict.message !== conditionOf(source, READY)?.message;
    if (isNewFailure && !wasEdited) events.push({ ...verdict, warning: true });
    const subject = referenceTo(kinds.gitSource, source);
    await this.#term.commit({
      writes: [updateStatus(kinds.gitSource, source, { ...this.#status, conditions, accepted })],
      events: events.map((event) => ({ ...event, subject })),
    });
  }
}
