// Chooses which machine of the control plane goes next.
import { compareText, groupBy } from "../../../../../libs/base/order.js";
import type { GroupFacts, Member } from "../facts/facts.js";
import { createdAtMs } from "./delete-order.js";

/** Its Node and its member of etcd are both known to be well, and the member votes. */
export function isHealthyVoter({ isNodeReady, etcd }: Member): boolean {
  return isNodeReady && etcd?.healthy === true && !etcd.learner;
}

function isMarked({ standing }: Member): boolean {
  return standing === "marked" || standing === "deleting";
}

/** Chooses the oldest machine in the fullest zone, among those that have the strongest reason to go. */
export function nextToLeave({ members, outdated }: Pick<GroupFacts, "members" | "outdated">): Member | undefined {
  const reasonsToGo: ((member: Member) => boolean)[] = [
    (member) => outdated.has(member) && isMarked(member),
    isMarked,
    (member) => outdated.has(member) && !isHealthyVoter(member),
    // A machine that has never served is still starting, and must not give way to those that it replaces.
    (member) => !isHealthyVoter(member) && member.isDisrupted,
    (member) => outdated.has(member) && !member.isHeld,
    (member) => outdated.has(member),
    (member) => !isHealthyVoter(member),
    (member) => !member.isHeld,
  ];
  const strongestReason = reasonsToGo.find((reason) => members.some(reason));
  const candidates = strongestReason ? members.filter(strongestReason) : members;

  const zones = groupBy(members, ({ zone }) => zone);
  const zoneSize = ({ zone }: Member): number => zones.get(zone)?.length ?? 0;
  const [first] = candidates.toSorted(
    (a, b) => zoneSize(b) - zoneSize(a) || createdAtMs(a) - createdAtMs(b) || compareText(a.name, b.name),
  );
  return first;
}

/** Of several broken machines, the one that does least for the cluster goes first. */
export function worstOf(broken: readonly Member[]): Member | undefined {
  function worth(member: Member): number {
    if (member.isLeaving) return 0;
    if (member.node === undefined) return 1;
    return isHealthyVoter(member) ? 3 : 2;
  }
  return broken.toSorted((a, b) => worth(a) - worth(b) || Number(a.createdAt) - Number(b.createdAt))[0];
}
