import {
  byUrgency,
  conditionFalse,
  conditionOf,
  conditionTrue,
  healthOf,
  isReady,
  READY,
  restingReason,
  withConditions,
} from "../../../libs/api/conditions.js";
import type { Host } from "../../../libs/api/index.js";
import { type Kind, keyOf, kinds, type Whole } from "../../../libs/api/kinds.js";
import { entryOf } from "../../../libs/api/labels.js";
import type { Reason } from "../../../libs/api/reasons.js";
import { sortedByName } from "../../../libs/base/order.js";
import { count } from "../../../libs/base/text.js";
import { BY_DURATION, Controller } from "../../../libs/controller/controller.js";
import { byProject } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { reaches } from "../../../libs/model/profile/reach.js";
import { updateStatus } from "../../../libs/store/writes.js";
import { secretGenerations } from "./hosts/host-snapshot.js";

/** A profile that is not Ready takes its reason from the host that most needs attention. */
function reasonFrom(host: Whole<Host>): Reason {
  return healthOf(host) === "failing" ? "HostsFailing" : (restingReason(host) ?? "Spreading");
}

/** Counts, for each profile, the hosts that have converged on its current generation. */
export function profileController(term: Term): Controller {
  const { cache, log } = term;
  const profilesIn = cache.index(kinds.hostProfile, byProject);
  const hostsIn = cache.index(kinds.host, byProject);

  async function reconcile(key: string): Promise<undefined> {
    const profile = cache.get(kinds.hostProfile, key);
    if (profile === undefined) return;
    const { name, project, generation } = profile.metadata;
    const secrets = secretGenerations([profile], (name) =>
      cache.get(kinds.secret, keyOf({ ...profile.metadata, name })),
    );
    const isCurrent = ({ status }: Whole<Host>): boolean =>
      entryOf(status.profiles, name) === generation &&
      Object.entries(secrets).every(([secret, wanted]) => entryOf(status.secrets, secret) === wanted);

    const hosts = hostsIn(project).filter((host) => reaches(profile, host));
    // Hosts that have not taken the current generation come first, and then the most urgent.
    const waiting = sortedByName(hosts.filter((host) => !isCurrent(host) || !isReady(host)));
    waiting.sort((a, b) => Number(isCurrent(a)) - Number(isCurrent(b)) || byUrgency(a, b));
    const readyHosts = hosts.length - waiting.length;
    const tally = `${readyHosts} of ${count(hosts.length, "host")} converged`;

    const [first] = waiting;
    let verdict = conditionTrue(hosts.length > 0 ? "Converged" : "NoHosts", tally);
    if (first && isCurrent(first)) {
      const cause = `${first.metadata.name}: ${conditionOf(first, READY)?.message}`;
      verdict = conditionFalse(reasonFrom(first), `${tally}; ${cause}`);
    } else if (first) {
      verdict = conditionFalse("Spreading", tally);
    }

    const conditions = withConditions(profile.status.conditions, { [READY]: verdict }, new Date());
    const status = { conditions, secrets, readyHosts, hosts: hosts.length, observedGeneration: generation };
    await term.commit({ writes: [updateStatus(kinds.hostProfile, profile, status)] });
  }

  const controller = new Controller({ name: "profile", log, reconcile, pace: BY_DURATION });
  cache.onChange(kinds.hostProfile, ({ metadata }) => controller.wake(keyOf(metadata)));
  for (const kind of [kinds.host, kinds.secret] as Kind[]) {
    cache.onChange(kind, ({ metadata }) => {
      for (const profile of profilesIn(metadata.project)) controller.wake(keyOf(profile.metadata));
    });
  }
  return controller;
}
