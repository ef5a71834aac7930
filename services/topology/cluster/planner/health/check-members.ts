// Applies a group's health check to each of its machines.
import { conditionOf, isReady, READY, restingReason } from "../../../../../libs/api/conditions.js";
import type { HealthCheck } from "../../../../../libs/api/index.js";
import type { Facts, GroupFacts, Member } from "../facts/facts.js";
import { isBeforeTurn, onlyLacksTurn } from "../facts/turns.js";
import { type Decision, NOTHING, wait, wakeAt } from "../steps/decision.js";
import { nodeInDoubtUntilMs } from "./node-doubts.js";
import { areProfilesSuspect, machineConditions, provenProfilesIn } from "./profile-faults.js";
import { type HealthFacts, judgeHealth, type MachineHealth, UNDECIDED } from "./verdicts.js";

export type Checked = MachineHealth & Readonly<{ member: Member; decisions: readonly Decision[] }>;

/** A timeout has run out only once it is in the past, so the next look comes a little after it. */
const AFTER_TIMEOUT_MS = 1_000;

/** The time that a machine of the control plane has spent waiting for others must not count against it. */
function endOfWaiting(facts: Facts, group: GroupFacts, member: Member): Date | undefined {
  const turnGivenAt = group.record?.status.turnGivenAt;
  if (!isBeforeTurn(facts, group, member)) return turnGivenAt;
  // It may have waited for long, and have stopped being prepared only a moment ago.
  const hasBeenPassedOver = Number(turnGivenAt) >= Number(member.createdAt);
  return hasBeenPassedOver && member.host ? conditionOf(member.host, READY)?.since : undefined;
}

function canTellHealth({ isKubernetes, initializedAt, view }: Facts, group: GroupFacts): boolean {
  if (!isKubernetes) return true;
  return initializedAt ? view !== undefined : group.isControlPlane;
}

/** A plain machine has no Node, and counts as having one once it has served. */
function nodePresence({ isKubernetes }: Facts, { node, hasServed, hasBeenNode }: Member): HealthFacts["node"] {
  const isPresent = isKubernetes ? node !== undefined : hasServed;
  if (isPresent) return "present";
  return hasBeenNode ? "gone" : "none";
}

function healthFactsOf(facts: Facts, group: GroupFacts, member: Member): HealthFacts {
  const { machine, host } = member;
  const { failure } = machine.status;
  return {
    canTell: canTellHealth(facts, group),
    failure: failure?.terminal ? `${failure.reason}: ${failure.message}` : undefined,
    node: nodePresence(facts, member),
    startedAt: [
      machine.metadata.createdAt,
      conditionOf(machine, "Provisioned")?.since,
      facts.infrastructure && conditionOf(facts.infrastructure, READY)?.since,
      facts.initializedAt,
      endOfWaiting(facts, group, member),
      // The time that a host has spent on its profiles must not count against it once they work.
      host && conditionOf(host, READY)?.since,
    ],
    conditions: machineConditions(member),
  };
}

function waitForProfiles({ name, host, reference }: Member, cause: string): Decision {
  const state = (host && conditionOf(host, READY)?.message) || "it is taking a change";
  const message = `${name} fails its health check (${cause}), but is kept, as a new machine would get the same profiles: ${state}`;
  return wait(reference, "ProfilesNotMet", message, {
    remedy: `correct its profiles, or if the fault is the machine's, replace it with \`oakum delete machine ${name}\``,
    resting: host !== undefined && restingReason(host) !== undefined,
  });
}

function wakeForTimeout(nowMs: number, { leftMs }: MachineHealth): Decision {
  return leftMs === undefined ? NOTHING : wakeAt(nowMs + leftMs + AFTER_TIMEOUT_MS);
}

/** Judges the machine itself. Where only its profiles make it fail the check, a wait says so. */
function checkMember(
  facts: Facts,
  group: GroupFacts,
  check: HealthCheck,
  member: Member,
  provenProfiles: ReadonlySet<string>,
): Checked {
  const { nowMs } = facts;
  const healthFacts = healthFactsOf(facts, group, member);
  const judged = judgeHealth(check, healthFacts, nowMs);
  // A provider's word that the machine has failed leaves no room for doubt.
  const isOpenToDoubt = judged.verdict !== "healthy" && healthFacts.failure === undefined;
  if (isOpenToDoubt && judged.verdict === "unhealthy") {
    const doubtUntilMs = nodeInDoubtUntilMs(member, nowMs);
    if (nowMs < doubtUntilMs) return { ...UNDECIDED, member, decisions: [wakeAt(doubtUntilMs)] };
  }
  const health = isOpenToDoubt && areProfilesSuspect(member, provenProfiles) ? UNDECIDED : judged;

  const reported = [...(member.node?.conditions ?? []), ...(member.host?.status.conditions ?? [])];
  const asReported = judgeHealth(check, { ...healthFacts, conditions: reported }, nowMs);
  const isConverged = member.host !== undefined && isReady(member.host);
  const failsOnlyByProfiles = asReported.verdict === "unhealthy" && health.verdict !== "unhealthy" && !isConverged;
  const decisions = [
    failsOnlyByProfiles ? waitForProfiles(member, asReported.cause) : NOTHING,
    wakeForTimeout(nowMs, health),
    wakeForTimeout(nowMs, asReported),
  ];
  return { ...health, member, decisions };
}

/** Machines that are held, leaving or only waiting for their turn are not checked. */
export function checkMembers(facts: Facts, group: GroupFacts, check: HealthCheck): Checked[] {
  const provenProfiles = provenProfilesIn(group.members);
  return group.members
    .filter((member) => !member.isHeld && !member.isLeaving && !onlyLacksTurn(facts, group, member))
    .map((member) => checkMember(facts, group, check, member, provenProfiles));
}
