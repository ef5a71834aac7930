import type { HealthCheck } from "../../../../../libs/api/index.js";
import { type Facts, type GroupFacts, isRunningAny, type Member } from "../facts/facts.js";
import { RESTARTING_ACTIONS } from "../steps/actions.js";
import { combine, type Decision, NOTHING, wait, wakeAt } from "../steps/decision.js";
import { type Checked, checkMembers } from "./check-members.js";
import { obstacleToRepair, type RepairObstacle, surveyGroup } from "./obstacles.js";

export type Repairs = Readonly<{
  /** The machines that the health check wants replaced now, each with the cause. */
  failed: ReadonlyMap<Member, string>;
  /** Says why the other unhealthy machines are kept. */
  decision: Decision;
}>;

/** A node's kubelet reports through the node's own API server, so the Node may be Unknown while that restarts. */
function isBeingRestarted(member: Member): boolean {
  return member.isConnected && isRunningAny(member, RESTARTING_ACTIONS);
}

function explain({ member: { name, reference }, cause }: Checked, obstacle: RepairObstacle): Decision {
  const { reason, why, remedy = "fix it", untilMs } = obstacle;
  const waiting = wait(reference, reason, `${name} is unhealthy (${cause}), but ${why}`, {
    remedy: `${remedy}, or replace ${name} with \`oakum delete machine ${name}\``,
  });
  return untilMs === undefined ? waiting : combine([waiting, wakeAt(untilMs)]);
}

function chooseRepairs(facts: Facts, group: GroupFacts, check: HealthCheck, checked: readonly Checked[]): Repairs {
  const failed = new Map<Member, string>();
  const unhealthy = checked.filter(({ verdict, member }) => verdict === "unhealthy" && !isBeingRestarted(member));
  if (unhealthy.length === 0) return { failed, decision: NOTHING };

  const survey = surveyGroup(facts, group, check, checked);
  const explanations: Decision[] = [];
  for (const each of unhealthy) {
    const obstacle = obstacleToRepair(survey, each.member, failed);
    if (obstacle) explanations.push(explain(each, obstacle));
    else failed.set(each.member, each.cause);
  }
  return { failed, decision: combine(explanations) };
}

export function planRepairs(facts: Facts, group: GroupFacts): Repairs {
  const check = group.settings.healthCheck;
  if (check === undefined) return { failed: new Map(), decision: NOTHING };
  const checked = checkMembers(facts, group, check);
  const { failed, decision } = chooseRepairs(facts, group, check, checked);
  return { failed, decision: combine([...checked.flatMap(({ decisions }) => decisions), decision]) };
}
