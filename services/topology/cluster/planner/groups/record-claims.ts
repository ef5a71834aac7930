import type { MachineGroupStatus } from "../../../../../libs/api/index.js";
import { newClaim } from "../../../../../libs/model/disruption/claims.js";
import type { Facts, GroupFacts, Member } from "../facts/facts.js";
import { recordRepair } from "../health/retries.js";
import { combine, type Decision, warning } from "../steps/decision.js";
import type { ClaimRequest } from "./moves.js";

export function removedBy(granted: readonly ClaimRequest[]): Member[] {
  return granted.filter(({ purpose }) => purpose.kind === "remove").map(({ member }) => member);
}

/** Returns the fields of the group's status that record these claims. Both are stored in the same transaction. */
function statusAfter(
  { nowMs }: Facts,
  group: GroupFacts,
  granted: readonly ClaimRequest[],
): Partial<MachineGroupStatus> {
  const stored = group.record?.status;
  let status: Partial<MachineGroupStatus> = { retired: (stored?.retired ?? 0) + removedBy(granted).length };
  for (const { member, failure } of granted) {
    if (failure === undefined) continue;
    status = { ...status, ...recordRepair(group, { ...stored, ...status }, { member, cause: failure, nowMs }) };
  }
  return status;
}

/** Returns the decision that stores granted claims, updates the group's status, and warns of each repair. */
export function recordClaims(facts: Facts, group: GroupFacts, granted: readonly ClaimRequest[]): Decision {
  const now = new Date(facts.nowMs);
  const claims = granted.map(
    ({ member, purpose, cause }) => [member.name, newClaim(member.uid, purpose, cause, now)] as const,
  );
  const repairs = granted.flatMap(({ member, failure }) =>
    failure === undefined ? [] : warning(member.reference, "Remediating", failure),
  );
  return combine([{ claims: Object.fromEntries(claims), groupStatus: statusAfter(facts, group, granted) }, ...repairs]);
}
