import type { Assignment, HostProblem } from "../../../libs/api/index.js";
import type { FailingProbe } from "./trial/probe-results.js";
import type { Trial } from "./trial/trial.js";

export type ProblemSources = Readonly<{
  /** What has made the trial fail. */
  trialProblem: HostProblem | undefined;
  stepProblems: readonly HostProblem[];
  unsteadyUnits: readonly HostProblem[];
  failingProbes: readonly FailingProbe[];
}>;

function hasSameTarget(first: HostProblem, second: HostProblem): boolean {
  return first.area === second.area && first.target === second.target;
}

function problemOfProbe({ check, message, isStarting }: FailingProbe): HostProblem {
  return { area: check.area, target: check.target, message, waiting: isStarting };
}

function markAsOlder(problem: HostProblem): HostProblem {
  return { ...problem, predatesChange: true };
}

/** Lists what is wrong with a host, with the cause of a failed trial first. */
export function problemsToReport(trial: Trial, assignment: Assignment, sources: ProblemSources): HostProblem[] {
  const { trialProblem, stepProblems, unsteadyUnits, failingProbes } = sources;
  const problems = stepProblems.map((problem) => (trial.isExcused(problem) ? markAsOlder(problem) : problem));

  if (trial.isOpen && !trial.hasFailed(assignment)) {
    // The trial's verdict covers the services and the probes that count in it, so only the excused probes are listed.
    const excused = failingProbes.filter(({ check }) => trial.excusesCheck(check));
    problems.push(...excused.map(problemOfProbe).map(markAsOlder));
  } else {
    const failedSteps = stepProblems.filter(({ waiting }) => !waiting);
    problems.push(...unsteadyUnits.filter((unit) => !failedSteps.some((step) => hasSameTarget(step, unit))));
    problems.push(...failingProbes.map(problemOfProbe));
  }

  if (trialProblem === undefined) return problems;
  return [trialProblem, ...problems.filter((problem) => !hasSameTarget(problem, trialProblem))];
}
