import { DRIFTED, fails, HELD, holds, type Verdict } from "../../../../libs/api/conditions.js";
import { type Assignment, type Change, HostStatus, ProfileMode, type Report } from "../../../../libs/api/index.js";
import { isAddress } from "../../../../libs/base/networks.js";
import { count, listSome } from "../../../../libs/base/text.js";
import { describeHold } from "../../../../libs/model/profile/holds.js";
import { bounded, MOST_ITEMS } from "../bounded.js";

const MOST_RULES = 300;
/** The most that Kubernetes supports. */
const MOST_NODES = 5_000;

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
    pending: bounded(pending.length > MOST_ITEMS ? weightiestFirst(pending) : pending),
    firewallRules: bounded(firewallRules, MOST_RULES),
    balancers: balancers
      .slice(0, MOST_ITEMS)
      .map(({ healthy, ...rest }) => ({ ...bounded(rest), healthy: healthy.filter(isAddress).slice(0, MOST_NODES) })),
    kubernetes: kubernetes && {
      ...bounded(kubernetes),
      cluster: view && {
        ...bounded(view),
        nodes: bounded(view.nodes, MOST_NODES),
        servingRequests: bounded(view.servingRequests, MOST_NODES),
      },
    },
  };
}

const andMore = (others: readonly unknown[]): string => (others.length > 0 ? ` (and ${others.length} more)` : "");

function describePending([first, ...others]: readonly Change[]): string {
  return `${first?.action} ${first?.area} ${first?.target}${andMore(others)}`;
}

export function readiness(assignment: Assignment, report: Report | undefined): Verdict {
  if (report?.status?.stateId !== assignment.stateId) return fails("Converging", "its agent is reading its profiles");
  const { problems, pending, hold, trial } = reportedStatus(report);
  const differences = count(report.status.problems.length + report.status.pending.length, "difference");
  const differs = problems.length + pending.length > 0;
  if (hold) return differs ? fails(HELD, `${describeHold(hold)} (${differences})`) : holds(HELD, describeHold(hold));
  const [problem, ...others] = [...problems].sort((a, b) => Number(a.waiting) - Number(b.waiting));
  const described = problem && `${`${problem.area} ${problem.target}`.trim()}: ${problem.message}${andMore(others)}`;
  if (differs && assignment.state?.mode === ProfileMode.OBSERVE) {
    return fails(DRIFTED, `${differences}, only observed: ${described ?? describePending(pending)}`);
  }
  if (described) return fails(problem.waiting ? "Waiting" : "Failing", described);
  if (report.working || (assignment.permit !== "" && assignment.permit !== report.status.spentPermit)) {
    return fails("Converging", trial && !report.working ? `on trial: ${trial}` : "its agent is making changes");
  }
  if (pending.length > 0) return fails("WaitingForPermit", `${describePending(pending)} needs a permit`);
  return trial ? fails("Converging", `on trial: ${trial}`) : holds("Converged");
}

export function availability({ downServices, failingProbes }: Report): Verdict {
  if (downServices.length > 0) return fails("ServiceDown", `${listSome(bounded(downServices))} does not run`);
  if (failingProbes.length > 0) return fails("ProbeFails", `the probe ${listSome(bounded(failingProbes))} fails`);
  return holds("Serving");
}
