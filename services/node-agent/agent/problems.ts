import type { Assignment, HostProblem } from "../../../libs/api/index.js";
import type { FailingProbe } from "./trial/probe-results.js";
import type { Trial } from "./trial/trial.js";

export type Findings = Readonly<{
  /** What has made the trial fail. */
  ofTrial: HostProblem | undefined;
  ofSteps: readonly HostProblem[];
  unsteadyUnits: readonly HostProblem[];
  failingProbes: readonly FailingProbe[];
}>;

const isSameThing = (a: HostProblem, b: HostProblem): boolean => a.area === b.area && a.target === b.target;

/** What is wrong with a host, with the cause of a failed trial first. */
export function problemsToReport(trial: Trial, assignment: Assignment, findings: Findings): HostProblem[] {
  const { ofTrial, ofSteps, unsteadyUnits, failingProbes } = findings;
  // During a trial, its verdict speaks for the services and the probes that count in it.
  const isOnTrial = trial.isOpen && !trial.hasFailed(assignment);
  const steps = ofSteps.map((problem) => (trial.isExcused(problem) ? { ...problem, predatesChange: true } : problem));
  const units = isOnTrial
    ? []
    : unsteadyUnits.filter((unit) => !steps.some((step) => isSameThing(step, unit) && !step.waiting));
  const probes = failingProbes
    .filter(({ check }) => !isOnTrial || trial.excusesCheck(check))
    .map(({ check: { area, target }, message, isStarting }) => ({
      area,
      target,
      message,
      waiting: isStarting,
      ...(isOnTrial && { predatesChange: true }),
    }));
  const others = [...steps, ...units, ...probes];
  return ofTrial ? [ofTrial, ...others.filter((problem) => !isSameThing(problem, ofTrial))] : others;
}
