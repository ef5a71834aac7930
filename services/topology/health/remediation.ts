import { conditionOf, isReady, READY, restingReason } from "../../../libs/api/conditions.js";
import { type HealthCheck, type MachineGroupStatus, NodeAction } from "../../../libs/api/index.js";
import type { GroupState, Member } from "../cluster/observe.js";
import type { Pass } from "../cluster/pass.js";
import { isBeforeTurn, onlyLacksTurn } from "../groups/turns.js";
import { isNodeInDoubt } from "./node-doubts.js";
import {
  brakeObstacle,
  type Checked,
  lastServingObstacle,
  type Obstacle,
  retryObstacle,
  silenceObstacle,
} from "./obstacles.js";
import { areProfilesSuspect, machineConditions } from "./profile-faults.js";
import { recordRepair } from "./retries.js";
import { type HealthFacts, judgeHealth } from "./verdicts.js";

const REPORT_ONLY: Obstacle = { reason: "Unhealthy", why: "its health check only reports" };

/** These restart a node's API server, through which its own kubelet reports, so its Node may be Unknown meanwhile. */
function isBeingRestarted({ operations }: Pass, member: Member): boolean {
  const actions = [NodeAction.UPGRADE, NodeAction.RECONFIGURE, NodeAction.RENEW];
  return member.connected && operations.isRunningFor(member, actions);
}

/** The time that a machine of the control plane has spent waiting for others must not count against it. */
function endOfWaiting(pass: Pass, group: GroupState, member: Member): Date | undefined {
  const { turnGivenAt } = group.record?.status ?? {};
  if (!isBeforeTurn(pass, group, member)) return turnGivenAt;
  // It may have waited for long, and have stopped being prepared only a moment ago.
  const hasBeenPassed = Number(turnGivenAt) >= Number(member.createdAt);
  return hasBeenPassed && member.host ? conditionOf(member.host, READY)?.since : undefined;
}

function factsOf(pass: Pass, group: GroupState, member: Member): HealthFacts {
  const { machine, host, node } = member;
  const { failure, version, firstReadyAt } = machine.status;
  const { isKubernetes, view, initializedAt, infrastructure } = pass.observed;
  return {
    canTell: !isKubernetes || (initializedAt ? view !== undefined : group.isControlPlane),
    failure: failure?.terminal ? `${failure.reason}: ${failure.message}` : undefined,
    node: (isKubernetes ? node : firstReadyAt) ? "present" : version ? "gone" : "none",
    startedAt: [
      machine.metadata.createdAt,
      conditionOf(machine, "Provisioned")?.since,
      infrastructure && conditionOf(infrastructure, "Ready")?.since,
      initializedAt,
      endOfWaiting(pass, group, member),
      // The time that a host has spent on its profiles must not count against it once they work.
      host && conditionOf(host, READY)?.since,
    ],
    conditions: machineConditions(member),
  };
}

function waitForProfiles(pass: Pass, member: Member, cause: string): void {
  const { name, host, reference } = member;
  const state = (host && conditionOf(host, READY)?.message) || "it is taking a change";
  const message = `${name} fails its health check (${cause}), but is kept, as a new machine would get the same profiles: ${state}`;
  pass.wait(reference, "ProfilesNotMet", message, {
    release: `correct its profiles, or if the fault is the machine's, replace it with \`oakum delete machine ${name}\``,
    resting: host !== undefined && restingReason(host) !== undefined,
  });
}

/** Judges the machine itself. Where only its profiles make it fail the check, a wait says so. */
function checkMember(pass: Pass, group: GroupState, check: HealthCheck, member: Member): Checked {
  const facts = factsOf(pass, group, member);
  let health = judgeHealth(check, facts, pass.nowMs);
  if (health.verdict === "unhealthy" && facts.failure === undefined && isNodeInDoubt(pass, member))
    return { member, verdict: "undecided", cause: "" };
  if (health.verdict !== "healthy" && facts.failure === undefined && areProfilesSuspect(member, group.members))
    health = { verdict: "undecided", cause: "" };

  const reported = [...(member.node?.conditions ?? []), ...(member.host?.status.conditions ?? [])];
  const asReported = judgeHealth(check, { ...facts, conditions: reported }, pass.nowMs);
  const isConverged = member.host !== undefined && isReady(member.host);
  if (asReported.verdict === "unhealthy" && health.verdict !== "unhealthy" && !isConverged)
    waitForProfiles(pass, member, asReported.cause);

  for (const { leftMs } of [health, asReported]) if (leftMs !== undefined) pass.hasPassed(pass.nowMs + leftMs + 1_000);
  return { member, ...health };
}

/** The machines that the group's health check wants replaced now, each with its cause. */
export function findFailed(pass: Pass, group: GroupState): Map<Member, string> {
  const failed = new Map<Member, string>();
  const check = group.settings.healthCheck;
  if (check === undefined) return failed;
  const checked = group.members
    .filter((member) => !member.held && !member.leaving && !onlyLacksTurn(pass, group, member))
    .map((member) => checkMember(pass, group, check, member));

  for (const { member, verdict, cause } of checked) {
    if (verdict !== "unhealthy" || isBeingRestarted(pass, member)) continue;
    const obstacle = check.reportOnly
      ? REPORT_ONLY
      : (silenceObstacle(pass, member) ??
        brakeObstacle(group, check, checked, member) ??
        retryObstacle(pass, group, check, checked, member) ??
        lastServingObstacle(pass, group, member, failed));
    if (obstacle === undefined) {
      failed.set(member, cause);
      continue;
    }
    const { reason, why, remedy = "mend it" } = obstacle;
    pass.wait(member.reference, reason, `${member.name} is unhealthy (${cause}), but ${why}`, {
      release: `${remedy}, or replace ${member.name} with \`oakum delete machine ${member.name}\``,
    });
  }
  return failed;
}

/** What a group's status must remember of a repair. `pending` is what this pass has already changed of that status. */
export function statusAfterRepair(
  { nowMs }: Pass,
  group: GroupState,
  pending: Partial<MachineGroupStatus>,
  member: Member,
  cause: string,
): Partial<MachineGroupStatus> {
  return recordRepair(group, { ...group.record?.status, ...pending }, { member, cause, nowMs });
}
