import { type Kind, keyOf, kinds } from "../../../libs/api/kinds.js";
import { groupBy } from "../../../libs/base/order.js";
import { BY_DURATION, Controller } from "../../../libs/controller/controller.js";
import { byCluster, byProject } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { keepBudget, memberOf, STANDALONE_BUDGET } from "../../../libs/model/disruption/budgets.js";
import { requestDeletion } from "../../../libs/store/writes.js";
import { reaches } from "./assignment/desired-state.js";

/** Hosts that have lost their last profile still have what it leaves to undo. */
const WITHOUT_PROFILE = "the default for hosts with no profile";

/** Grants the permits of each project's hosts that are in no cluster. */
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
    const limitOf = ({ metadata }: (typeof profiles)[number]): string => `HostProfile ${metadata.name}`;
    const reached = hosts.map((host) => ({ host, own: profiles.filter((profile) => reaches(profile, host)) }));
    const reach = groupBy(
      reached.flatMap(({ own }) => own),
      limitOf,
    );
    const members = reached.map(({ host, own }) => {
      // A baseline that says nothing must not slow down a profile that does.
      const explicit = own.filter(({ spec }) => spec.maxUnavailable !== undefined);
      const limits = own.length > 0 ? (explicit.length > 0 ? explicit : own).map(limitOf) : [WITHOUT_PROFILE];
      // A profile for one host, such as the one with its name, does not make that host a kind of its own.
      const common = own.filter((profile) => (reach.get(limitOf(profile))?.length ?? 0) > 1);
      return {
        ...memberOf(host, limits),
        cohort: common
          .map(({ metadata }) => metadata.name)
          .sort()
          .join(", "),
      };
    });
    const limits = new Map(profiles.map((profile) => [limitOf(profile), profile.spec.maxUnavailable ?? 1]));
    await keepBudget(term, metadata, members, limits);
  }

  const controller = new Controller({ name: "standalone budget", log, reconcile, pace: BY_DURATION });
  for (const kind of [kinds.host, kinds.hostProfile, kinds.disruptionBudget] as Kind[]) {
    cache.onChange(kind, ({ metadata }) => controller.wake(metadata.project));
  }
  return controller;
}
