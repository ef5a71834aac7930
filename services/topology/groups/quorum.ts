import type { Reference } from "../../../libs/api/index.js";
import { hasQuorum } from "../../../libs/kubernetes/quorum.js";
import type { Pass } from "../cluster/pass.js";

/** Whether etcd keeps its quorum without this member, also if it is none. Says why not, if not. */
export function mayLoseMember(pass: Pass, peerUrl: string, subject: Reference | undefined): boolean {
  const { view, members: machines } = pass.observed;
  if (view === undefined) return false;
  const left = view.members
    .filter((member) => member.peerUrl !== peerUrl)
    .map((member) => {
      // A member with no machine counts as unhealthy, and so does one that is being worked on.
      const machine = machines.find((other) => other.peerUrl === member.peerUrl);
      return {
        healthy:
          member.healthy && !member.learner && machine?.nodeReady === true && !machine.claim && !machine.hasPermit,
      };
    });
  if (hasQuorum(left)) return true;
  const message = `removing it would leave etcd ${left.filter(({ healthy }) => healthy).length} healthy of ${left.length} members, which is no majority`;
  pass.wait(subject ?? pass.subject, "QuorumAtRisk", message, {
    release: "bring another machine of the control plane back",
  });
  return false;
}
