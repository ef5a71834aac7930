// Turns an agent's report into the Host's status and conditions.
import { conditionFalse, conditionTrue, DRIFTED, HELD, type Verdict } from "../../../../libs/api/conditions.js";
import { type Assignment, type Change, HostStatus, ProfileMode, type Report } from "../../../../libs/api/index.js";
import { isAddress } from "../../../../libs/base/networks.js";
import { count, listSome } from "../../../../libs/base/text.js";
import { describeHold } from "../../../../libs/model/profile/holds.js";
import { bounded, MAX_ITEMS } from "../bounded.js";

const MAX_RULES = 300;
/** This is the largest cluster that Kubernetes supports. */
const MAX_NODES = 5_000;

/** Moves one step of each kind to the front, so that a list that is cut short still shows which permit it needs. */
function withEachKindFirst(pending: readonly Change[]): Change[] {
  const kinds = ["needsDrain", "disruptive", "inWaves"] as const;
  const examples = kinds.flatMap((kind) => pending.find((change) => change[kind]) ?? []);
  return [...new Set([...examples, ...pending])];
}

/** Returns the part of a Host's status that comes from its agent, cut to a size that is safe to store. */
export function reportedStatus({
  status = HostStatus.create(),
}: Report): Omit<HostStatus, "conditions" | "profiles" | "secrets" | "peersDigest" | "asPeer" | "valuesGeneration"> {
  const {
    conditions: _conditions,
    profiles: _profiles,
    secrets: _secrets,
    peersDigest: _peersDigest,
    asPeer: _asPeer,
    valuesGeneration: _valuesGeneration,
    firewallRules,
    kubernetes,
    balancers,
    pending,
    ...rest
  } = status;
  const view = kubernetes?.cluster;
  return {
    ...bounded(rest),
    pending: bounded(pending.length > MAX_ITEMS ? withEachKindFirst(pending) : pending),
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

/** Describes the worst problem. A failure comes before a problem that is only a wait. */
function worstProblemOf(problems: HostStatus["problems"]): Readonly<{ message: string; waiting: boolean }> | undefined {
  const [worst, ...others] = [...problems].sort((a, b) => Number(a.waiting) - Number(b.waiting));
  if (worst === undefined) return undefined;
  const where = `${worst.area} ${worst.target}`.trim();
  return { message: `${where}: ${worst.message}${andMore(others)}`, waiting: worst.waiting };
}

/** Judges a host that is free to make changes and has no problem. */
function progressOf(
  assignment: Assignment,
  report: Report,
  { pending, trial }: Pick<HostStatus, "pending" | "trial">,
): Verdict {
  const working = conditionFalse("Converging", "its agent is making changes");
  const onTrial = trial ? conditionFalse("Converging", `on trial: ${trial}`) : undefined;
  if (report.working) return working;
  const holdsPermit = assignment.permit !== "" && assignment.permit !== report.status?.spentPermit;
  if (holdsPermit) return onTrial ?? working;
  if (pending.length > 0) return conditionFalse("WaitingForPermit", `${describePending(pending)} needs a permit`);
  return onTrial ?? conditionTrue("Converged");
}

/** Decides the Ready condition: whether the host is in the state that it was assigned. */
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

  const problem = worstProblemOf(problems);
  if (differs && assignment.state?.mode === ProfileMode.OBSERVE)
    return conditionFalse(DRIFTED, `${differences}, only observed: ${problem?.message ?? describePending(pending)}`);
  if (problem) return conditionFalse(problem.waiting ? "Waiting" : "Failing", problem.message);
  return progressOf(assignment, report, { pending, trial });
}

/** Decides the Available condition: whether the host's services run and its probes pass. */
export function availability({ downServices, failingProbes }: Report): Verdict {
  if (downServices.length > 0) return conditionFalse("ServiceDown", `${listSome(bounded(downServices))} does not run`);
  if (failingProbes.length > 0)
    return conditionFalse("ProbeFails", `the probe ${listSome(bounded(failingProbes))} fails`);
  return conditionTrue("Serving");
}
