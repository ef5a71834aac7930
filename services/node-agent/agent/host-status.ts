// Works out a host's status for the hub, from what the pipelines' last passes have found. It changes nothing.
import type { Assignment, HostStatus } from "../../../libs/api/index.js";
import type { Gate } from "./gate.js";
import type { PassResult } from "./pipeline.js";
import type { PipelineState } from "./pipeline-state.js";
import { problemsToReport } from "./problems.js";
import type { StateFolder } from "./state-folder.js";
import type { HostSystem } from "./system/host-system.js";
import type { HealthWatch } from "./trial/health-watch.js";
import type { Trial } from "./trial/trial.js";

export type StatusSources = Readonly<{
  system: HostSystem;
  folder: StateFolder;
  gate: Gate;
  trial: Trial;
  health: HealthWatch;
  firewall: PipelineState;
  software: PipelineState;
}>;

/** Returns the results of the pipelines that have finished a pass under the assignment's state. */
function resultsUnder({ firewall, software }: StatusSources, { stateId }: Assignment): PassResult[] {
  return [firewall, software].flatMap(({ finished }) =>
    finished?.assignment.stateId === stateId ? finished.result : [],
  );
}

export function haveBothPassed({ firewall, software }: StatusSources, { stateId }: Assignment): boolean {
  return [firewall, software].every(({ finished }) => finished?.assignment.stateId === stateId);
}

/**
 * The kind of permit that the host needs is known only once both pipelines have planned. But an install that an earlier
 * state began, and that hangs, must not hold up new firewall rules.
 */
function mayAskForPermit(sources: StatusSources, assignment: Assignment): boolean {
  const { gate, trial, software } = sources;
  const isBusyWithEarlierState = software.working && software.begunStateId !== assignment.stateId;
  if (!haveBothPassed(sources, assignment) && !isBusyWithEarlierState) return false;
  return !gate.isReadOnly(assignment) && !trial.hasFailed(assignment);
}

export function statusUnder(sources: StatusSources, assignment: Assignment, working: boolean): Partial<HostStatus> {
  const { system, folder, gate, trial, health, firewall, software } = sources;
  const results = resultsUnder(sources, assignment);
  const pending = results.flatMap((result) => result.pending);

  const isRolledBack = !working && [firewall, software].every(({ finished }) => finished?.isFallback);
  const isTrialPaused = gate.isReadOnly(assignment) && !trial.hasFailed(assignment);
  const trialReport = isTrialPaused ? {} : trial.report(assignment, isRolledBack);
  const { problem: trialProblem, ...trialStatus } = trialReport;
  const problems = problemsToReport(trial, assignment, {
    trialProblem,
    stepProblems: results.flatMap((result) => [...result.problems, ...result.heldBack]),
    unsteadyUnits: software.finished?.result.observed.unsteadyUnits ?? [],
    failingProbes: health.failingProbes,
  });
  const needsPermit = pending.some(({ disruptive, inWaves }) => disruptive || inWaves);

  return {
    ...trialStatus,
    stateId: assignment.stateId,
    pending,
    wantsPermit: needsPermit && mayAskForPermit(sources, assignment),
    spentPermit: system.notes.values.spentPermit,
    spentWithoutProof: system.notes.values.spentWithoutProof,
    hold: folder.holdUnder(assignment),
    problems,
    warnings: results.flatMap(({ warnings }) => warnings),
    firewallRules: firewall.finished?.result.observed.firewallRules,
  };
}

/** Lists the services that the host should be running, and that the last software pass found to be down. */
export function downServices({ gate, trial, software: { finished } }: StatusSources, assignment: Assignment): string[] {
  const inForce = trial.inForce(finished?.assignment ?? assignment);
  return gate.servicesInUse(inForce).filter((unit) => finished?.result.observed.downUnits?.has(unit));
}
