// Works out where a group stands in an upgrade.
import { compareVersions, highest } from "../../../../../libs/model/kubernetes/versions.js";
import { claimedVersionOf, type Facts, type GroupFacts, isBeingUpgraded } from "../facts/facts.js";

/** Whether the group has a version of its own in the cluster's spec. */
export function isPinned({ wanted }: GroupFacts): boolean {
  return Boolean(wanted?.topology.version);
}

export function followsCluster(group: GroupFacts): boolean {
  return group.wanted !== undefined && !group.wanted.deferred && !isPinned(group);
}

/** The version that the group is to have in the end. */
export function targetVersionOf({ cluster }: Facts, { wanted }: GroupFacts): string {
  return wanted?.topology.version || cluster.spec.version;
}

/**
 * The version in the group's record, or undefined if it has no record yet. If the target has been set back below that,
 * it is the highest version that a machine has been given, so an upgrade that no machine has begun is taken back.
 */
export function currentVersionOf({ record, members }: GroupFacts, target: string): string | undefined {
  const version = record?.spec.version;
  if (version === undefined || compareVersions(version, target) <= 0) return version;
  const given = members.flatMap((member) => [member.machine.spec.versions?.kubelet, claimedVersionOf(member)]);
  return highest(given.flatMap((each) => each || [])) ?? target;
}

/**
 * Whether a machine has yet to reach its group's version. A group that is being removed counts too: it takes no more
 * steps, so its kubelets could fall out of the allowed version skew.
 */
export function isUpgrading({ record, members, wanted }: GroupFacts): boolean {
  return members.some((member) => !wanted || isBeingUpgraded(member) || member.version !== record?.spec.version);
}

export function isScaling({ record, members, replicas, outdated }: GroupFacts): boolean {
  if (record?.spec.replicas !== replicas || members.length !== replicas) return true;
  return outdated.size > 0 || members.some(({ isAvailable }) => !isAvailable);
}
