// Tells the trouble that comes from a host's profiles from that of its machine. A new machine would get the same
// profiles.
import { AVAILABLE, conditionOf, DRIFTED, READY } from "../../../../../libs/api/conditions.js";
import { type Condition, ConditionStatus } from "../../../../../libs/api/index.js";
import { digestOf } from "../../../../../libs/base/digest.js";
import type { Member } from "../facts/facts.js";

function hostCondition({ host }: Member, type: string): Condition | undefined {
  return host && conditionOf(host, type);
}

function isFalse(condition: Condition | undefined): boolean {
  return condition?.status === ConditionStatus.FALSE;
}

/** Stands for a host's profiles and their Secrets, as they are now. */
function profilesDigestOf({ host }: Member): string {
  return digestOf([host?.status.profiles, host?.status.secrets]);
}

/** The digests of the profiles that can work, as some machine serves with them. */
export function provenProfilesIn(members: readonly Member[]): Set<string> {
  const proving = members.filter(
    (member) => member.isAvailable && hostCondition(member, READY)?.status === ConditionStatus.TRUE,
  );
  return new Set(proving.map(profilesDigestOf));
}

/** Whether its profiles may be the cause of whatever is wrong with a machine, a Node that is not ready included. */
export function areProfilesSuspect(member: Member, provenProfiles: ReadonlySet<string>): boolean {
  if (!member.isConnected) return false;
  // A host keeps its permit until the change has proved itself.
  if (member.hasPermit) return true;
  const ready = hostCondition(member, READY);
  // Profiles that are only observed have changed nothing.
  if (ready?.reason === DRIFTED) return false;
  if (!isFalse(ready) && !isFalse(hostCondition(member, AVAILABLE))) return false;
  return !member.hasServed || !provenProfiles.has(profilesDigestOf(member));
}

/**
 * Whether a host fell silent while it took a change, and before it could say how that went. The change may have cut it
 * off.
 * Replacing it would free its permit, and the next host would be cut off too.
 */
export function fellSilentDuringChange({ isConnected, hasPermit, host }: Member): boolean {
  return !isConnected && hasPermit && host?.status.problems.length === 0;
}

/** Moves a condition's start up to that time, if it began earlier. */
function notBefore(condition: Condition, time: Date | undefined): Condition {
  return Number(time) > Number(condition.since) ? { ...condition, since: time } : condition;
}

/** The conditions of a machine's Node and Host, without what only tells how far the host is with its profiles. */
export function machineConditions(member: Member): Condition[] {
  const ready = hostCondition(member, READY);
  const available = hostCondition(member, AVAILABLE);

  // A Node needs time to recover once its profiles have been corrected.
  const convergedAt = ready?.status === ConditionStatus.TRUE ? ready.since : undefined;
  const ofNode = (member.node?.conditions ?? []).map((condition) => notBefore(condition, convergedAt));

  const ofHost = (member.host?.status.conditions ?? []).flatMap((condition) => {
    if (condition !== ready || !isFalse(ready)) return [condition];
    // A host that differs from its profiles is unwell only for as long as it does not serve, or is silent.
    if (available === undefined || available.status === ConditionStatus.TRUE) return [];
    return [notBefore({ ...condition, status: available.status }, available.since)];
  });
  return [...ofNode, ...ofHost];
}
