// Upgrades agents in waves. The hub judges each upgrade itself, because an agent of an earlier release cannot.
import { nameOfBuild } from "../../../libs/agent-package/build-names.js";
import { CONNECTED, conditionOf, READY } from "../../../libs/api/conditions.js";
import {
  type AgentBuild,
  ConditionStatus,
  type Host,
  type HostFacts,
  type Permit,
  ProfileMode,
} from "../../../libs/api/index.js";
import { type Kind, keyOf, kinds, type Whole } from "../../../libs/api/kinds.js";
import { entryOf } from "../../../libs/api/labels.js";
import { BY_DURATION, Controller, type Requeue } from "../../../libs/controller/controller.js";
import { byProject } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { AGENT_BUDGET, keepBudget } from "../../../libs/model/disruption/budgets.js";
import type { BudgetMember } from "../../../libs/model/disruption/member.js";
import { inForce } from "../../../libs/model/profile/holds.js";
import { reaches } from "../../../libs/model/profile/reach.js";
import { defaultTrialTimes } from "../../../libs/model/profile/trial-times.js";
import { requestDeletion } from "../../../libs/store/writes.js";
import type { AgentBuilds } from "./public/agent-builds.js";
import type { Sessions } from "./streams/sessions.js";

const RECHECK_HOLDERS_MS = 1_000;
const RECHECK_BUILD_MS = 30_000;
const LIMIT = "the agents";

/** One process of the new agent, and the time since which it has been idle and on the new build. */
type AgentRun = Readonly<{ runId: string; sinceMs: number }>;

function failureOf(host: Whole<Host>): string | undefined {
  const ready = conditionOf(host, READY);
  return ready?.reason === "Failing" ? ready.message : undefined;
}

/** Returns a host's architecture, or undefined if it has no real agent to upgrade. */
export function realArchitectureOf({ status: { facts } }: Whole<Host>): string | undefined {
  return facts && !facts.simulated ? facts.architecture : undefined;
}

/** A host that reports no version of Node.js keeps the one that it has, so only the agent's version is compared. */
function runsBuild(facts: HostFacts | undefined, { version, node }: AgentBuild): boolean {
  if (facts?.agentVersion !== version) return false;
  return node === undefined || facts.nodeVersion === "" || facts.nodeVersion === node.version;
}

/** Finds the warning of an agent that could not move to the build. It names Node.js only if that was to change too. */
function refusalOf({ status }: Whole<Host>, build: AgentBuild): string | undefined {
  const prefixes = [build.version, nameOfBuild(build)].flatMap((name) => [
    `the agent ${name} did not reach the hub`,
    `cannot fetch the agent ${name}:`,
  ]);
  return status.warnings.find((warning) => prefixes.some((prefix) => warning.startsWith(prefix)));
}

/** Decides which hosts may move now to the Project's `agentVersion`, and to the Node.js that the hub has for it. */
export function agentUpgradeController(term: Term, sessions: Sessions, builds: AgentBuilds): Controller {
  const { cache, log } = term;
  const hostsIn = cache.index(kinds.host, byProject);
  const profilesIn = cache.index(kinds.hostProfile, byProject);
  const { minReadyMs } = defaultTrialTimes();
  /** The runs of permit holders, by project and then by permit. A new leader starts each wait again. */
  const runs = new Map<string, Map<string, AgentRun>>();

  /** The agent of a host that is held, or only observed, changes nothing. That includes upgrading itself. */
  function makesNoChanges(host: Whole<Host>): boolean {
    if (host.status.hold ?? inForce(host.spec.hold, Date.now())) return true;
    const observing = profilesIn(host.metadata.project).filter(({ spec }) => spec.mode === ProfileMode.OBSERVE);
    return observing.some((profile) => reaches(profile, host));
  }

  /**
   * Says whether a permit holder has run the new build for long enough. Its run is recorded in `seen` for the next
   * pass.
   */
  function hasPassedTrial(host: Whole<Host>, build: AgentBuild, permit: Permit, seen: Map<string, AgentRun>): boolean {
    const session = sessions.get(keyOf(host.metadata));
    const report = session?.report;
    if (session === undefined || !runsBuild(report?.status?.facts, build) || report?.working) return false;
    const before = runs.get(host.metadata.project)?.get(permit.id);
    const run = before?.runId === session.runId ? before : { runId: session.runId, sinceMs: performance.now() };
    seen.set(permit.id, run);
    return performance.now() - run.sinceMs >= minReadyMs;
  }

  /** Describes a host as the permit planner sees it. */
  function memberOf(
    host: Whole<Host>,
    build: AgentBuild,
    held: Permit | undefined,
    seen: Map<string, AgentRun>,
  ): BudgetMember {
    const { facts } = host.status;
    const stateId = nameOfBuild(build);
    const permit = held?.stateId === stateId ? held : undefined;
    const isBehind = !runsBuild(facts, build);
    // A failure that the host had before it got its permit is not the new agent's fault.
    const newFailure = permit?.wasFailing ? undefined : failureOf(host);
    const failure = permit && (isBehind ? refusalOf(host, build) : newFailure);
    const isSkipped = isBehind && makesNoChanges(host);
    const isDone = permit && (isSkipped || (failure === undefined && hasPassedTrial(host, build, permit, seen)));
    return {
      name: host.metadata.name,
      limits: [LIMIT],
      cohort: `${facts?.osFamily} ${facts?.architecture}`,
      stateId,
      needs: "wave",
      wantsPermit: isBehind,
      held: isSkipped,
      terms: { wasFailing: failureOf(host) !== undefined },
      spentPermit: isDone ? permit.id : "",
      spentWithoutProof: isSkipped,
      availability: conditionOf(host, CONNECTED)?.status === ConditionStatus.TRUE ? "up" : "unknown",
      failure,
      remedy: "its new agent works or agentVersion is changed",
    };
  }

  /** Pairs each real host of the project with the build for its architecture. */
  async function hostsWithBuilds(project: string, version: string): Promise<[Whole<Host>, AgentBuild][]> {
    const byArchitecture = new Map<string | undefined, AgentBuild | undefined>();
    for (const architecture of new Set(hostsIn(project).map(realArchitectureOf))) {
      if (architecture !== undefined) byArchitecture.set(architecture, await builds.find(version, architecture));
    }
    return hostsIn(project).flatMap((host): [Whole<Host>, AgentBuild][] => {
      const build = byArchitecture.get(realArchitectureOf(host));
      return build ? [[host, build]] : [];
    });
  }

  async function reconcile(project: string): Promise<Requeue> {
    const metadata = { project, name: AGENT_BUDGET };
    const version = cache.get(kinds.project, keyOf({ project: "", name: project }))?.spec.agentVersion ?? "";
    const hasBuild = version !== "" && (await builds.find(version)) !== undefined;
    const hosts = hasBuild ? await hostsWithBuilds(project, version) : [];
    const budget = cache.get(kinds.disruptionBudget, keyOf(metadata));
    const permits = budget?.spec.permits ?? {};
    const seen = new Map<string, AgentRun>();
    const members = hosts.map(([host, build]) => memberOf(host, build, entryOf(permits, host.metadata.name), seen));
    runs.set(project, seen);

    const isUnderWay = members.some(
      ({ name, wantsPermit, held, availability }) =>
        Object.hasOwn(permits, name) || (wantsPermit && !held && availability === "up"),
    );
    if (isUnderWay) {
      await keepBudget(term, metadata, members, new Map());
      return { afterMs: RECHECK_HOLDERS_MS };
    }
    runs.delete(project);
    if (budget) await term.commit({ writes: [requestDeletion(kinds.disruptionBudget, budget)] });
    return version !== "" && !hasBuild ? { afterMs: RECHECK_BUILD_MS } : undefined;
  }

  const controller = new Controller({ name: "agent upgrades", log, reconcile, pace: BY_DURATION });
  cache.onChange(kinds.project, ({ metadata }) => controller.wake(metadata.name));
  for (const kind of [kinds.host, kinds.hostProfile, kinds.disruptionBudget] as Kind[]) {
    cache.onChange(kind, ({ metadata }) => controller.wake(metadata.project));
  }
  return controller;
}
