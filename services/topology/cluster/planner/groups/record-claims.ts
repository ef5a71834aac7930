import type { MachineGroupStatus } from "../../../../../libs/api/index.js";
import { newClaim } from "../../../../../libs/model/disruption/claims.js";
import type { Facts, GroupFacts, Member } from "../facts/facts.js";
import { recordRepair } from "../health/retries.js";
import { combine, type Decision, warning } from "../steps/decision.js";
import type { ClaimRequest } from "./moves.js";

export function removedBy(granted: readonly ClaimRequest[]): Member[] {
  return granted.filter(({ purpose }) => purpose.kind === "remove").map(({ member }) => member);
}

/** What the group's status must remember of these claims. It is stored in the same transaction as they are. */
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
