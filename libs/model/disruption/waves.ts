// A change goes to one host of a cohort first. Each host that proves it makes room for two more: 1, 2, 4 and so on.
import type { Permit, Waves } from "../../api/index.js";
import { entryOf } from "../../api/labels.js";
import { digestOf } from "../../base/digest.js";
import { count, listSome } from "../../base/text.js";
import type { BudgetMember } from "./member.js";

function proofsIn({ proofs }: Waves, { cohort = "" }: BudgetMember): number {
  return entryOf(proofs, cohort) ?? 0;
}

/**
 * Counts the hosts that have just finished with their permits as proofs of the change. The count starts again whenever
 * any host's state changes.
 */
export function countProofs(
  members: readonly BudgetMember[],
  permits: ReadonlyMap<string, Permit>,
  before: Waves | undefined,
): Waves {
  const change = digestOf(members.map(({ name, stateId }) => [name, stateId])).slice(0, 16);
  if (before?.change !== change) return { change, proofs: {} };
  const proofs = new Map(Object.entries(before.proofs));
  for (const { name, stateId, spentPermit, spentWithoutProof, cohort = "" } of members) {
    const permit = permits.get(name);
    const isProof = permit?.id === spentPermit && permit.stateId === stateId && !spentWithoutProof;
    if (isProof) proofs.set(cohort, (proofs.get(cohort) ?? 0) + 1);
  }
  return { change, proofs: Object.fromEntries(proofs) };
}

/**
 * Says why it is not the member's turn, if it is not. Hosts that are down or silent without a permit do not count,
 * or one dead host would keep a revoked key on all the others.
 */
export function waveAheadOf(member: BudgetMember, holders: readonly BudgetMember[], waves: Waves): string | undefined {
  const silent = holders.find(({ availability }) => availability === "unknown");
  if (silent) return `${silent.name} has the change and does not report`;

  const proofs = proofsIn(waves, member);
  if (proofs === 0) {
    const first = holders.find((holder) => proofsIn(waves, holder) === 0);
    return first && `${first.name} tries the change first`;
  }

  const size = Math.min(proofs + 1, member.largestWave ?? Number.POSITIVE_INFINITY);
  const wave = holders.filter(({ cohort }) => cohort === member.cohort).map(({ name }) => name);
  if (wave.length < size) return undefined;
  return `the change has proved itself on ${count(proofs, "host")}, and is now with ${listSome(wave, 3)}`;
}
