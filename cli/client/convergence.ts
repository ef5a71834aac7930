// Decides, from a view of a project, whether the resources that were applied have converged.

import { converges, isCurrent, isReady, restingReason } from "../../libs/api/conditions.js";
import { type Applied, RolloutPhase } from "../../libs/api/index.js";
import { type Entry, isKind, kinds } from "../../libs/api/kinds.js";
import { entryOf } from "../../libs/api/labels.js";
import { LATEST } from "../../libs/model/cluster/blueprint.js";
import { type AppliedGenerations, type FailingHost, findFailingHosts } from "./failing-hosts.js";

/** How far a wait has got. */
export type WaitState = Readonly<{
  /** The resources that the wait is about. */
  followed: Entry[];
  /** The followed resources that are not done yet. */
  pending: Entry[];
  /** The followed resources that have failed, and will not be done without help. */
  failed: Entry[];
  failingHosts: FailingHost[];
}>;

/** Something that a resource depends on. `applied` is undefined if it was not part of the apply. */
type GenerationPair = Readonly<{ seen: number; applied: number | undefined }>;

/** A resource depends on its own spec, a cluster also on a class that it follows, and a profile on its Secrets. */
function dependenciesOf(entry: Entry, generations: AppliedGenerations): GenerationPair[] {
  const { name, generation } = entry.resource.metadata;
  const dependencies = [{ seen: generation, applied: generations.get(`${entry.kind.name}/${name}`) }];

  if (isKind(entry, kinds.cluster) && entry.resource.spec.classRevision === LATEST) {
    const { spec, status } = entry.resource;
    dependencies.push({ seen: status.classRevision, applied: generations.get(`ClusterClass/${spec.class}`) });
  }
  if (isKind(entry, kinds.hostProfile)) {
    for (const secret of kinds.hostProfile.uses(entry.resource)) {
      const seen = entryOf(entry.resource.status.secrets, secret.name) ?? 0;
      dependencies.push({ seen, applied: generations.get(`Secret/${secret.name}`) });
    }
  }
  return dependencies;
}

function isAffected(entry: Entry, generations: AppliedGenerations): boolean {
  return converges(entry.resource) && dependenciesOf(entry, generations).some(({ applied }) => Boolean(applied));
}

function hasSeenApplied(entry: Entry, generations: AppliedGenerations): boolean {
  return dependenciesOf(entry, generations).every(({ seen, applied = 0 }) => seen >= applied);
}

/** A resource that is held, or only observed, has got as far as oakum is allowed to take it. */
function isSettled({ resource }: Entry): boolean {
  return isReady(resource) || restingReason(resource) !== undefined;
}

function isFailedRollout(entry: Entry): boolean {
  return (
    isKind(entry, kinds.rollout) && entry.resource.status.phase === RolloutPhase.FAILED && isCurrent(entry.resource)
  );
}

/**
 * Assesses one project's resources after an apply. The wait follows what was applied, the profiles that use an applied
 * Secret, and the clusters that follow the latest revision of an applied class.
 */
export function assessConvergence(all: readonly Entry[], applied: readonly Applied[]): WaitState {
  const generations = new Map(
    applied.map(({ resource, generation }) => [`${resource?.kind}/${resource?.name}`, generation]),
  );

  const followed = all.filter((entry) => isAffected(entry, generations));
  const pending = followed.filter((entry) => !isSettled(entry) || !hasSeenApplied(entry, generations));
  const failed = followed.filter((entry) => isFailedRollout(entry) && hasSeenApplied(entry, generations));
  return { followed, pending, failed, failingHosts: findFailingHosts(all, pending, generations) };
}
