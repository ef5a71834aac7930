import { conditionFalse, conditionTrue, DRIFTED, HELD, type Verdict } from "../../../../libs/api/conditions.js";
import { type Assignment, type Change, HostStatus, ProfileMode, type Report } from "../../../../libs/api/index.js";
import { isAddress } from "../../../../libs/base/networks.js";
import { count, listSome } from "../../../../libs/base/text.js";
import { describeHold } from "../../../../libs/model/profile/holds.js";
import { bounded, MAX_ITEMS } from "../bounded.js";

const MAX_RULES = 300;
/** The most that Kubernetes supports. */
const MAX_NODES = 5_000;

/** A list that is cut short must still show what kind of permit it needs, so one step of each kind comes first. */
function weightiestFirst(pending: readonly Change[]): Change[] {
  const kinds = ["needsDrain", "disruptive", "inWaves"] as const;
  return [...new Set([...kinds.flatMap((kind) => pending.find((change) => change[kind]) ?? []), ...pending])];
}

/** The part of a Host's status that is the agent's to tell. */
export function reportedStatus({
  status = HostStatus.create(),
}: Report): Omit<HostStatus, "conditions" | "profiles" | "secrets"> {
  const {
    conditions: _conditions,
    profiles: _profiles,
    secrets: _secrets,
    firewallRules,
    kubernetes,
    balancers,
    pending,
    ...told
  } = status;
  const view = kubernetes?.cluster;
  return {
    ...bounded(told),
    pending: bounded(pending.length > MAX_ITEMS ? weightiestFirst(pending) : pending),
    firewallRules: bounded(firewallRules, MAX_RULES),
    balancers: balancers
      .slice(0, MAX_ITEMS)
      .map(({ healthy, ...rest }) => ({ ...bounded(rest), healthy: healthy.filter(isAddress).slice(0, MAX_NODES) })),
    kubernetes: kubernetes && {
      ...bounded(kubernetes),
      cluster: view && {
        ...bounded(view),
        nodes: bounded(view.nodes, MAX_NODES),
        servingRequests: bounded(view.servingRequests, MAX_NODES),
      },
    },
  };
}

const andMore = (others: readonly unknown[]): string => (others.length > 0 ? ` (and ${others.length} more)` : "");

function describePending([first, ...others]: readonly Change[]): string {
  return `${first?.action} ${first?.area} ${first?.target}${andMore(others)}`;
}

export function readiness(assignment: Assignment, report: Report | undefined): Verdict {
  if (report?.status?.stateId !== assignment.stateId)
    return conditionFalse("Converging", "its agent is reading its profiles");
  const { problems, pending, hold, trial } = reportedStatus(report);
  const differences = count(report.status.problems.length + report.status.pending.length, "difference");
  const differs = problems.length + pending.length > 0;
  if (hold)
    return differs
      ? conditionFalse(HELD, `${describeHold(hold)} (${differences})`)
      : conditionTrue(HELD, describeHold(hold));
  const [problem, ...others] = [...problems].sort((a, b) => Number(a.waiting) - Number(b.waiting));
  const described = problem && `${`${problem.area} ${problem.target}`.trim()}: ${problem.message}${andMore(others)}`;
  if (differs && assignment.state?.mode === ProfileMode.OBSERVE) {
    return conditionFalse(DRIFTED, `${differences}, only observed: ${described ?? describePending(pending)}`);
  }
  if (described) return conditionFalse(problem.waiting ? "Waiting" : "Failing", described);
  if (report.working || (assignment.permit !== "" && assignment.permit !== report.status.spentPermit)) {
    return conditionFalse(
      "Converging",
      trial && !report.working ? `on trial: ${trial}` : "its agent is making changes",
    );
  }
  if (pending.length > 0) return conditionFalse("WaitingForPermit", `${describePending(pending)} needs a permit`);
  return trial ? conditionFalse("Converging", `on trial: ${trial}`) : conditionTrue("Converged");
}

export function availability({ downServices, failingProbes }: Report): Verdict {
  if (downServices.length > 0) return conditionFalse("ServiceDown", `${listSome(bounded(downServices))} does not run`);
  if (failingProbes.length > 0)
    return conditionFalse("ProbeFails", `the probe ${listSome(bounded(failingProbes))} fails`);
  return conditionTrue("Serving");
}
