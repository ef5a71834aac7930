import { Change, type GitSource, PlanGitSourceResponse } from "../../../libs/api/index.js";
import type { Entry } from "../../../libs/api/kind.js";
import { isKind, kinds, toResource, type Whole } from "../../../libs/api/kinds.js";
import { quote } from "../../../libs/base/text.js";
import { isBranchName } from "../../../libs/model/kinds/git-source/admit.js";
import { invalidArgument } from "../../../libs/rpc/errors.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { propose, requireMayCommit } from "../../../libs/server/resources/apply.js";
import { requestDeletion } from "../../../libs/store/writes.js";
import { preview } from "../plan/preview.js";
import { ageIdentitiesOf } from "./age-key.js";
import { type DeclaredResources, lastChangeOf, readDesired } from "./desired.js";
import { leftoversAmong, ownedBy, whyKept } from "./leftovers.js";
import { Repository } from "./repository.js";
import { problemsOf, writerFor } from "./writer.js";

/** Describes what happens to the resources that the branch no longer declares. */
function planPruning(
  leftovers: readonly Entry[],
  source: Whole<GitSource>,
): Readonly<{ changes: Change[]; warnings: string[] }> {
  const changes: Change[] = [];
  const warnings: string[] = [];
  for (const entry of leftovers) {
    const { metadata } = entry.resource;
    const kept = whyKept(entry, source);
    if (kept) warnings.push(`${entry.kind.name} ${metadata.name} is no longer declared, and stays: ${kept}`);
    if (kept || metadata.deletingSince) continue;

    const isCluster = isKind(entry, kinds.cluster);
    const detail = isCluster ? "pruned, with all its machines" : "pruned";
    const disruptive = isCluster || isKind(entry, kinds.machine);
    changes.push(Change.fromPartial({ ...metadata, action: "delete", kind: entry.kind.name, detail, disruptive }));
  }
  return { changes, warnings };
}

/** Shows what a run would do if the given branch were merged into the source's own. It changes nothing. */
export async function planBranch(
  context: ServiceContext,
  source: Whole<GitSource>,
  branch: string,
  signal: AbortSignal,
): Promise<PlanGitSourceResponse> {
  const { store, peers, installation } = context;
  if (!isBranchName(branch)) throw invalidArgument("branch", `${quote(branch)} is not a branch's name`);
  const identities = source.spec.secrets ? await ageIdentitiesOf(context, source) : [];
  let commit = "";
  let desired: DeclaredResources | undefined;
  try {
    desired = await Repository.use(context, source, signal, async (repository) => {
      const tip = await repository.fetch(branch, "other");
      commit = await lastChangeOf(repository, source, tip);
      return readDesired(repository, source, tip, identities);
    });

    const writer = writerFor(source);
    const proposal = await propose(store, installation.keyring, desired.entries.map(toResource), writer);
    await requireMayCommit(store, proposal, writer);

    // Deleting a profile changes hosts, so the preview has to know of it.
    const leftovers = leftoversAmong(await ownedBy(store, source), desired.entries);
    const prunedProfiles = leftovers
      .filter((entry) => isKind(entry, kinds.hostProfile) && !whyKept(entry, source))
      .map(({ kind, resource }) => requestDeletion(kind, resource));
    const implied = [...proposal.implied, ...prunedProfiles];
    const { changes, warnings } = await preview({ ...proposal, implied }, store, peers, signal);
    const pruning = planPruning(leftovers, source);
    return {
      commit,
      changes: [...changes, ...pruning.changes],
      warnings: [...warnings, ...pruning.warnings],
      problems: [],
    };
  } catch (error) {
    const problems = problemsOf(error, desired);
    if (problems === undefined) throw error;
    return PlanGitSourceResponse.fromPartial({ commit, problems });
  }
}
