import type { EtcdMember, Reference } from "../../../../../libs/api/index.js";
import { hasQuorum } from "../../../../../libs/model/kubernetes/quorum.js";
import type { Facts } from "../facts/facts.js";
import { DONE, PENDING, type Progress, waitFor } from "./progress.js";

/** A member of etcd with no machine cannot be relied on, and neither can one whose machine is being worked on. */
function isDependable(facts: Facts, { peerUrl, healthy, learner }: EtcdMember): boolean {
  const member = facts.controlPlane?.members.find((candidate) => candidate.peerUrl === peerUrl);
  if (member === undefined || !healthy || learner) return false;
  return member.isNodeReady && member.claim === undefined && !member.hasPermit;
}

/** A step that is done while etcd would keep its quorum without the member at this URL, if there is such a member. */
export function awaitQuorumWithout(facts: Facts, peerUrl: string, subject: Reference | undefined): Progress {
  if (facts.view === undefined) return PENDING;
  const remaining = facts.view.members
    .filter((member) => member.peerUrl !== peerUrl)
    .map((member) => ({ healthy: isDependable(facts, member) }));
  if (hasQuorum(remaining)) return DONE;

  const healthyCount = remaining.filter(({ healthy }) => healthy).length;
  const message = `removing it would leave etcd ${healthyCount} healthy of ${remaining.length} members, which is no majority`;
  const remedy = "bring another machine of the control plane back";
  return waitFor(subject ?? facts.reference, "QuorumAtRisk", message, { remedy });
}
