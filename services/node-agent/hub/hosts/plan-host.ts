// A pure function from a host's snapshot to what its agent is sent, and to what is stored of the agent's last report.

import { deepEqual } from "fast-equals";
import {
  AVAILABLE,
  CONNECTED,
  conditionFalse,
  conditionTrue,
  conditionUnknown,
  isReady,
  READY,
  type Verdict,
  withConditions,
} from "../../../../libs/api/conditions.js";
import type { Assignment, HostStatus } from "../../../../libs/api/index.js";
import { hostLoanKind, kinds, referenceTo } from "../../../../libs/api/kinds.js";
import { bind } from "../../../../libs/model/machine/binding.js";
import { valuesGenerationOf } from "../../../../libs/model/profile/values.js";
import { type NewEvent, requestDeletion, update, type Write } from "../../../../libs/store/writes.js";
import { bounded } from "../bounded.js";
import { duplicateWarnings } from "./duplicates.js";
import { eventOf, statusEvents } from "./host-events.js";
import { type HostSnapshot, secretGenerations } from "./host-snapshot.js";
import { availability, readiness, reportedStatus } from "./host-status.js";
import { PeerStandings, peersDigestOf } from "./peer-standing.js";
import { type HostEnvironment, type PlannedAssignment, planAssignment } from "./plan-assignment.js";

export type HostPlan = Readonly<{
  assignment: Assignment;
  writes: readonly Write[];
  events: readonly NewEvent[];
  /** When to plan again if nothing changes before then. */
  wakeAfterMs: number | undefined;
}>;

/** Which revisions of its profiles, their Secrets and its cluster's values a host's status is about. */
type Generations = Pick<HostStatus, "profiles" | "secrets" | "valuesGeneration">;

const SILENT = "its agent has no connection to the hub";
/**
 * No event says that a missing build has been added, that a copy of the host has stopped calling, that a follower has
 * been silent for long, or that a template which timed out would now finish. So these are polled.
 */
const RECHECK_MS = 30_000;
const WAKE_MARGIN_MS = 10;

function generationsOf({ profiles, secretNamed, cluster }: HostSnapshot): Generations {
  return {
    profiles: Object.fromEntries(profiles.map(({ metadata }) => [metadata.name, metadata.generation])),
    secrets: secretGenerations(profiles, secretNamed),
    valuesGeneration: valuesGenerationOf(cluster),
  };
}

/** Whether the host has been given other profiles, or to another machine, since its status was written. */
function hasNewWork({ stored, host }: HostSnapshot, { stateId }: Assignment, generations: Generations): boolean {
  const { profiles, secrets, valuesGeneration } = host.status;
  const hasNewProfiles = !deepEqual([profiles, secrets], [generations.profiles, generations.secrets]);
  // Most edits of a cluster leave its values as they are.
  const hasNewValues = valuesGeneration !== generations.valuesGeneration && stateId !== host.status.stateId;
  return hasNewProfiles || hasNewValues || host.spec.machineUid !== stored.spec.machineUid;
}

/** A condition that gets no verdict keeps its last one, such as while an agent is reconnecting. */
function verdictsOn(
  snapshot: HostSnapshot,
  { assignment, refusal }: PlannedAssignment,
  generations: Generations,
): Record<string, Verdict> {
  const { isConnected, report, graceLeftMs } = snapshot.link;
  const verdicts: Record<string, Verdict> = {};
  if (isConnected) verdicts[CONNECTED] = conditionTrue("Connected");
  if (report && !report.working) verdicts[AVAILABLE] = availability(report);

  if (!isConnected && graceLeftMs <= 0) {
    verdicts[CONNECTED] = conditionFalse("AgentSilent", SILENT);
    verdicts[READY] = conditionUnknown("AgentSilent", SILENT);
    verdicts[AVAILABLE] = conditionUnknown("AgentSilent", SILENT);
  } else if (refusal === undefined && (report || hasNewWork(snapshot, assignment, generations))) {
    verdicts[READY] = readiness(assignment, report);
  }
  if (refusal) verdicts[READY] = conditionFalse(refusal.reason, refusal.message);
  return verdicts;
}

function missingAgentVersion({ project, agentBuild }: HostSnapshot): string | undefined {
  return agentBuild === undefined && project?.agentVersion ? project.agentVersion : undefined;
}

/** Adds the hub's own warnings. Without a report, `warnings` are the stored ones and have most of them already. */
function withHubWarnings(snapshot: HostSnapshot, warnings: readonly string[]): string[] {
  const { report, refusedCopy } = snapshot.link;
  const all = [...warnings];
  if (report) all.push(...duplicateWarnings(snapshot.host, snapshot.hostsWithId));
  const version = missingAgentVersion(snapshot);
  if (report && version) all.push(`the hub has no build of the agent ${version}; add it, or change agentVersion`);
  if (refusedCopy && !all.includes(refusedCopy)) all.push(bounded(refusedCopy));
  return all;
}

function statusOf(snapshot: HostSnapshot, planned: PlannedAssignment, now: Date): HostStatus {
  const { host, link } = snapshot;
  const generations = generationsOf(snapshot);
  const reported = { ...host.status, ...(link.report && reportedStatus(link.report)) };
  const hasState = planned.refusal === undefined;
  const isAboutThisState = hasState && reported.stateId === planned.assignment.stateId;
  return {
    ...reported,
    ...generations,
    conditions: withConditions(host.status.conditions, verdictsOn(snapshot, planned, generations), now),
    peersDigest: hasState ? peersDigestOf(snapshot, planned.assignment) : host.status.peersDigest,
    asPeer: new PeerStandings(snapshot, now).of(host, snapshot.machine),
    warnings: withHubWarnings(snapshot, reported.warnings),
    // What the agent has said about an earlier state does not hold for the one that it is sent now.
    wantsPermit: reported.wantsPermit && isAboutThisState,
    failedChange: hasState && !isAboutThisState ? undefined : reported.failedChange,
  };
}

function wakeAfterMsOf(snapshot: HostSnapshot, { refusal }: PlannedAssignment, status: HostStatus): number | undefined {
  const { isConnected, graceLeftMs, refusedCopy } = snapshot.link;
  if (!isConnected && graceLeftMs > 0) return graceLeftMs + WAKE_MARGIN_MS;
  const isPolled =
    refusedCopy ||
    missingAgentVersion(snapshot) ||
    status.asPeer?.awaited.length ||
    refusal?.reason === "ProfileInvalid";
  return isPolled ? RECHECK_MS : undefined;
}

export function planHost(snapshot: HostSnapshot, environment: HostEnvironment): HostPlan {
  const { stored, host, loan, link } = snapshot;
  const now = new Date(environment.nowMs);
  const planned = planAssignment(snapshot, environment);
  const { assignment } = planned;
  const status = statusOf(snapshot, planned, now);

  // A borrowed host is spare again once its agent has reported that all of oakum's changes are undone.
  const isReturned = loan?.spec.returning && link.report !== undefined && isReady({ ...host, status });
  const { metadata, spec } = isReturned ? bind(host, undefined, undefined) : host;
  const write = update(kinds.host, stored, { metadata, spec: { ...spec, hold: assignment.hold }, status });
  const writes = isReturned ? [write, requestDeletion(hostLoanKind, loan, {}, now)] : [write];

  const subject = referenceTo(kinds.host, host);
  const events = [...link.unrecordedChanges.map(eventOf), ...statusEvents(host, write.resource)];
  return {
    assignment,
    writes,
    events: events.map((event) => ({ ...event, subject })),
    wakeAfterMs: wakeAfterMsOf(snapshot, planned, status),
  };
}
