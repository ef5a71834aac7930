import type { Host, HostProfile } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kind.js";
import { type Kind, keyOf, kinds } from "../../../libs/api/kinds.js";
import { groupBy } from "../../../libs/base/order.js";
import { BY_DURATION, Controller } from "../../../libs/controller/controller.js";
import { byCluster, byProject } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { keepBudget, memberOf, STANDALONE_BUDGET } from "../../../libs/model/disruption/budgets.js";
import { reaches } from "../../../libs/model/profile/reach.js";
import { requestDeletion } from "../../../libs/store/writes.js";

/**
 * The name of the limit for hosts with no profile. A host that has lost its last profile may still have changes to
 * undo.
 */
const WITHOUT_PROFILE = "the default for hosts with no profile";

const limitNameOf = ({ metadata }: Whole<HostProfile>): string => `HostProfile ${metadata.name}`;

/** Returns the names of the limits that a host with these profiles counts against. */
function limitsFor(profiles: readonly Whole<HostProfile>[]): string[] {
  if (profiles.length === 0) return [WITHOUT_PROFILE];
  // A baseline profile that sets no limit must not slow down a profile that sets one.
  const explicit = profiles.filter(({ spec }) => spec.maxUnavailable !== undefined);
  return (explicit.length > 0 ? explicit : profiles).map(limitNameOf);
}

/** Describes the hosts as the permit planner sees them. Hosts with the same shared profiles form a cohort. */
function membersOf(
  hosts: readonly Whole<Host>[],
  allProfiles: readonly Whole<HostProfile>[],
): ReturnType<typeof memberOf>[] {
  const reached = hosts.map((host) => ({ host, profiles: allProfiles.filter((profile) => reaches(profile, host)) }));
  const usesOf = groupBy(
    reached.flatMap(({ profiles }) => profiles),
    limitNameOf,
  );
  // A profile for a single host, such as one that sets its hostname, does not put that host in a cohort of its own.
  const isShared = (profile: Whole<HostProfile>): boolean => (usesOf.get(limitNameOf(profile))?.length ?? 0) > 1;
  return reached.map(({ host, profiles }) => {
    const sharedNames = profiles.filter(isShared).map(({ metadata }) => metadata.name);
    return { ...memberOf(host, limitsFor(profiles)), cohort: sharedNames.sort().join(", ") };
  });
}

/** Grants permits to the hosts of each project that belong to no cluster. */
export function standaloneBudgetController(term: Term): Controller {
  const { cache, log } = term;
  const hostsIn = cache.index(kinds.host, (host) => (byCluster(host).length === 0 ? byProject(host) : []));
  const profilesIn = cache.index(kinds.hostProfile, byProject);

  async function reconcile(project: string): Promise<undefined> {
    const metadata = { project, name: STANDALONE_BUDGET };
    const hosts = hostsIn(project);
    const profiles = profilesIn(project);
    if (hosts.length === 0) {
      const budget = cache.get(kinds.disruptionBudget, keyOf(metadata));
      if (budget) await term.commit({ writes: [requestDeletion(kinds.disruptionBudget, budget)] });
      return;
    }
    const limits = new Map(profiles.map((profile) => [limitNameOf(profile), profile.spec.maxUnavailable ?? 1]));
    await keepBudget(term, metadata, membersOf(hosts, profiles), limits);
  }

  const controller = new Controller({ name: "standalone budget", log, reconcile, pace: BY_DURATION });
  for (const kind of [kinds.host, kinds.hostProfile, kinds.disruptionBudget] as Kind[]) {
    cache.onChange(kind, ({ metadata }) => controller.wake(metadata.project));
  }
  return controller;
}
