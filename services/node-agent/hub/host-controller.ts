import { isDeepStrictEqual } from "node:util";
import {
  conditionOf,
  fails,
  holds,
  READY,
  unknown,
  type Verdict,
  withConditions,
} from "../../../libs/api/conditions.js";
import type { Assignment, DoneChange, Host, HostProblem, HostProfile, Report } from "../../../libs/api/index.js";
import { keyOf, kinds, referenceTo, specChanged, type Whole } from "../../../libs/api/kinds.js";
import type { Cache } from "../../../libs/controller/cache.js";
import { Controller, type Requeue } from "../../../libs/controller/controller.js";
import { byCluster, byProject } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import type { MasterKey } from "../../../libs/secrets/master-key.js";
import { type NewEvent, updateStatus } from "../../../libs/store/writes.js";
import { assignmentFor, type Refusal, reaches } from "./desired-state.js";
import type { Sessions } from "./sessions.js";

const CONNECTED = "Connected";
/** Bounds what one agent can make the store hold. */
const MOST_PROBLEMS = 50;
const LONGEST_TEXT = 2_000;

export function secretGenerations(cache: Cache, profiles: readonly Whole<HostProfile>[]): Record<string, number> {
  const secrets = profiles.flatMap((profile) =>
    kinds.hostProfile
      .uses(profile)
      .flatMap(({ name }) => cache.get(kinds.secret, keyOf({ ...profile.metadata, name })) ?? []),
  );
  return Object.fromEntries(secrets.map(({ metadata }) => [metadata.name, metadata.generation]));
}

function problemsOf(report: Report): HostProblem[] {
  const clip = (text: string): string => text.slice(0, LONGEST_TEXT);
  return report.problems
    .slice(0, MOST_PROBLEMS)
    .map((p) => ({ area: clip(p.area), target: clip(p.target), message: clip(p.message) }));
}

function describeProblems([first, ...others]: readonly HostProblem[]): string {
  return `${`${first?.area} ${first?.target}`.trim()}: ${first?.message}${others.length > 0 ? ` (and ${others.length} more)` : ""}`;
}

function verdictOf(assignment: Assignment, report: Report | undefined): Verdict {
  if (report?.stateId !== assignment.stateId) return fails("Converging", "its agent is reading its profiles");
  if (report.problems.length > 0) return fails("Failing", describeProblems(problemsOf(report)));
  return report.working ? fails("Converging", "its agent is making changes") : holds("Converged");
}

function eventOf({ change, repair }: DoneChange): Omit<NewEvent, "subject"> {
  const message = `${change?.action} ${change?.area} ${change?.target}${change?.detail ? ` (${change.detail})` : ""}`;
  return { reason: repair ? "DriftRepaired" : "Changed", message };
}

/** Sends each agent its assignment, and turns its reports into the Host's status. */
export function hostController(term: Term, sessions: Sessions, masterKey: MasterKey): Controller {
  const { cache, log } = term;
  const profilesIn = cache.index(kinds.hostProfile, byProject);
  const hostsIn = cache.index(kinds.host, byProject);
  const hostsOf = cache.index(kinds.host, byCluster);

  function assignment(host: Whole<Host>, profiles: readonly Whole<HostProfile>[]): Assignment | Refusal {
    const sealedSecret = (name: string): Buffer | undefined =>
      cache.get(kinds.secret, keyOf({ ...host.metadata, name }))?.spec.sealed;
    return assignmentFor(
      host,
      { profiles, sealedSecret },
      cache.get(kinds.clusterMembership, byCluster(host)[0] ?? ""),
      masterKey,
    );
  }

  async function reconcile(key: string): Promise<Requeue> {
    const host = cache.get(kinds.host, key);
    if (host === undefined) return undefined;
    const open = sessions.get(key);
    const session = open?.hostUid === host.metadata.uid ? open : undefined;
    const profiles = profilesIn(host.metadata.project).filter((profile) => reaches(profile, host));
    const wanted = assignment(host, profiles);
    if (!("reason" in wanted)) session?.assign(wanted);

    const generations = {
      profiles: Object.fromEntries(profiles.map(({ metadata }) => [metadata.name, metadata.generation])),
      secrets: secretGenerations(cache, profiles),
    };
    const graceMs = session ? 0 : sessions.graceLeftMs(key);
    const verdicts: Record<string, Verdict> = {};
    if (session) verdicts[CONNECTED] = holds("Connected");
    else if (graceMs <= 0) verdicts[CONNECTED] = fails("AgentSilent", "its agent has no connection to the hub");

    const report = session?.report;
    if ("reason" in wanted) verdicts[READY] = fails(wanted.reason, wanted.message);
    else if (!session && graceMs <= 0)
      verdicts[READY] = unknown("AgentSilent", "its agent has no connection to the hub");
    else if (report || !isDeepStrictEqual({ ...host.status, ...generations }, host.status)) {
      // With no report and nothing new to do, the last verdict stands while the agent finds its way back.
      verdicts[READY] = verdictOf(wanted, report);
    }

    const write = updateStatus(kinds.host, host, {
      ...generations,
      ...(report && { facts: report.facts, problems: problemsOf(report) }),
      conditions: withConditions(host.status.conditions, verdicts, new Date()),
    });
    const done = [...(session?.unrecorded ?? [])];
    const news = done.map(eventOf);
    const [was, is] = [host, write.resource].map((state) => conditionOf(state, READY));
    if (is && is.reason !== was?.reason && !/^Converg/.test(is.reason)) news.push({ ...is, warning: true });
    const events = news.map((event) => ({ ...event, subject: referenceTo(kinds.host, host) }));
    await term.commit({ writes: [write], events, ...(done.length > 0 && { actor: `agent:${host.metadata.name}` }) });
    session?.unrecorded.splice(0, done.length);
    return graceMs > 0 ? { afterMs: graceMs + 10 } : undefined;
  }

  const controller = new Controller({ name: "host", log, reconcile });
  const wakeAll = (hosts: readonly Whole<Host>[]): void => {
    for (const { metadata } of hosts) controller.wake(keyOf(metadata));
  };
  sessions.onChange((key) => controller.wake(key));
  cache.onChange(kinds.host, (host, _, removed) => (removed ? sessions.expel(keyOf(host.metadata)) : wakeAll([host])));
  cache.onChange(kinds.hostProfile, (profile, before, removed) => {
    if (removed || specChanged(profile, before)) wakeAll(hostsIn(profile.metadata.project));
  });
  cache.onChange(kinds.secret, ({ metadata }) => wakeAll(hostsIn(metadata.project)));
  cache.onChange(kinds.clusterMembership, (membership, before) => {
    if (specChanged(membership, before)) wakeAll(hostsOf(keyOf(membership.metadata)));
  });
  return controller;
}
