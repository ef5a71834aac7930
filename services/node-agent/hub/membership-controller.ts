import { isDeepStrictEqual } from "node:util";
import { fails, holds, isReady, READY, withConditions } from "../../../libs/api/conditions.js";
import type { Host } from "../../../libs/api/index.js";
import { type AnyResource, keyOf, kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../../libs/api/labels.js";
import { sortedByName } from "../../../libs/base/order.js";
import { listSome } from "../../../libs/base/text.js";
import { Controller } from "../../../libs/controller/controller.js";
import { byCluster, byProject } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { create, update, updateStatus } from "../../../libs/store/writes.js";
import { usesCluster } from "../drivers/firewall/ruleset.js";
import { reaches } from "./desired-state.js";
import type { Sessions } from "./sessions.js";

/**
 * Keeps one list of members for each cluster. Hosts get it over their streams and confirm it there,
 * so a new member costs a few writes, however large the cluster is.
 */
export function membershipController(term: Term, sessions: Sessions): Controller {
  const { cache, log } = term;
  const machinesOf = cache.index(kinds.machine, byCluster);
  const profilesIn = cache.index(kinds.hostProfile, byProject);

  async function reconcile(key: string): Promise<undefined> {
    const cluster = cache.get(kinds.cluster, key);
    if (cluster === undefined || cluster.metadata.deletingSince) return;
    const { name, project } = cluster.metadata;
    const machines = sortedByName(
      machinesOf(key).filter(({ metadata, status }) => status.instanceId && !metadata.deletingSince),
    );
    const spec = {
      members: machines.map(({ metadata, status }) => ({ name: metadata.name, addresses: status.addresses })),
    };

    const membership = cache.get(kinds.clusterMembership, key);
    if (membership === undefined) {
      const metadata = { name, project, labels: { [CLUSTER_LABEL]: name }, owner: referenceTo(kinds.cluster, cluster) };
      return void (await term.commit({ writes: [create(kinds.clusterMembership, { metadata, spec })] }));
    }
    if (!isDeepStrictEqual(membership.spec, spec)) {
      return void (await term.commit({ writes: [update(kinds.clusterMembership, membership, { spec })] }));
    }
    // Once confirmed, a generation stays so. A host that needs it later is not ready until it has loaded it.
    if (isReady(membership)) return;

    const { generation } = membership.metadata;
    const sharing = profilesIn(project).filter((profile) => usesCluster(profile.spec.firewall));
    const isBehind = (host: Whole<Host>): boolean =>
      sharing.some((profile) => reaches(profile, host)) &&
      sessions.get(keyOf(host.metadata))?.report?.membershipGeneration !== generation;
    const behind = machines.flatMap(({ metadata }) => cache.get(kinds.host, keyOf(metadata)) ?? []).filter(isBehind);
    const names = listSome(behind.map(({ metadata }) => metadata.name));
    const verdict =
      behind.length > 0 ? fails("Spreading", `${names} must still load the new list of members`) : holds("Loaded");
    // Only the status's turn is written, not each confirmation on the way.
    if (behind.length > 0 && membership.status.observedGeneration === generation && behind.some(isConnected)) return;
    const conditions = withConditions(membership.status.conditions, { [READY]: verdict }, new Date());
    await term.commit({
      writes: [updateStatus(kinds.clusterMembership, membership, { conditions, observedGeneration: generation })],
    });
  }

  const isConnected = (host: Whole<Host>): boolean => sessions.get(keyOf(host.metadata)) !== undefined;
  const controller = new Controller({ name: "membership", log, reconcile });
  const wakeClusterOf = (part: AnyResource | undefined): void => {
    for (const key of part ? byCluster(part) : []) controller.wake(key);
  };
  cache.onChange(kinds.cluster, ({ metadata }) => controller.wake(keyOf(metadata)));
  cache.onChange(kinds.clusterMembership, wakeClusterOf);
  cache.onChange(kinds.machine, wakeClusterOf);
  cache.onChange(kinds.host, wakeClusterOf);
  sessions.onChange((hostKey) => wakeClusterOf(cache.get(kinds.host, hostKey)));
  return controller;
}
