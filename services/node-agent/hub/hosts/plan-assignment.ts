// Works out what a host's agent is to be sent.
import { nameOfBuild } from "../../../../libs/agent-package/build-names.js";
import { type AgentBuild, Assignment, type HostLoan } from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kinds.js";
import { entryOf } from "../../../../libs/api/labels.js";
import { effectiveSpec } from "../../../../libs/model/kubernetes/endpoint.js";
import { containerMark } from "../../../../libs/model/machine/binding.js";
import { ingressProfiles } from "../../../../libs/model/machine/ingress-profiles.js";
import { inForce } from "../../../../libs/model/profile/holds.js";
import { longestTrialTimes, SIMULATED_TIMES, type TrialTimes } from "../../../../libs/model/profile/trial-times.js";
import type { Keyring } from "../../../../libs/secrets/keyring.js";
import { type AssignmentRefusal, assignmentFor, type Declarations } from "../assignment/desired-state.js";
import { balancersOf } from "../assignment/ingresses.js";
import { nodeNetworkOf } from "../assignment/node-network.js";
import type { HostSnapshot } from "./host-snapshot.js";

/** All that planning for a host needs besides its snapshot. */
export type HostEnvironment = Readonly<{ nowMs: number; keyring: Keyring; defaultTrialTimes: TrialTimes }>;

export type PlannedAssignment = Readonly<{
  assignment: Assignment;
  /** Why the host's profiles give no state, if that is so. The assignment then has no state either. */
  refusal: AssignmentRefusal | undefined;
}>;

function declarationsOf(snapshot: HostSnapshot): Declarations {
  const { host, profiles, project, cluster, machine, infrastructure } = snapshot;
  return {
    profiles,
    ingressProfiles: infrastructure ? ingressProfiles(infrastructure) : [],
    project,
    hosts: snapshot.hostsOfProject,
    machineOf: (other) => (other === host ? machine : snapshot.machineOf(other)),
    publishedFleet: snapshot.publishedFleet,
    clusterOf: () => cluster,
    infrastructureOf: () => infrastructure,
    sealedSecret: (name) => snapshot.secretNamed(name)?.spec.sealed,
  };
}

/**
 * A host that its cluster has let go needs no further permit to undo its changes. The agent adds what it restores to
 * the state, so the state gets an id of its own.
 */
function whileReturning(declared: Assignment, loan: Whole<HostLoan>): Assignment {
  return {
    ...declared,
    stateId: `${declared.stateId} returning`,
    permit: `return ${loan.metadata.uid}`,
    loan: loan.spec.machineUid,
    returning: true,
  };
}

function fallbackTrialTimes({ host, machine }: HostSnapshot, defaults: TrialTimes): TrialTimes {
  if (host.status.facts?.simulated) return SIMULATED_TIMES;
  // A new node serves nobody before it joins, and joining is a longer test of it than a wait would be.
  const isAboutToJoin = machine?.spec.versions !== undefined && !host.status.kubernetes?.joined;
  return isAboutToJoin ? { ...defaults, minReadyMs: 0 } : defaults;
}

/** Adds the host's permit for this state, if it has one, and the terms of the trial that follows a change. */
function withPermit(declared: Assignment, snapshot: HostSnapshot, defaultTimes: TrialTimes): Assignment {
  const { host, machine, profiles, budget, loan } = snapshot;
  const { name } = host.metadata;
  const permit = entryOf(budget?.spec.permits ?? {}, name);
  const declaredTimes = [...profiles.map(({ spec }) => spec), { minReady: permit?.minReady }];
  const times = longestTrialTimes(declaredTimes, fallbackTrialTimes(snapshot, defaultTimes));
  const assignment = { ...declared, ...times, loan: loan?.spec.machineUid ?? "" };

  if (permit?.stateId === declared.stateId) {
    assignment.permit = permit.id;
    assignment.wavesOnly = permit.wavesOnly ?? false;
  }
  // On a node it is pods that answer the checks, and they have been drained while the node is being worked on.
  const isClaimedNode = machine?.spec.versions !== undefined && Object.hasOwn(budget?.spec.claims ?? {}, name);
  if (isClaimedNode) assignment.ingressChecks = {};
  return assignment;
}

/** An agent upgrades itself as soon as it is sent a build, so it is sent one only while it has a permit. */
function permittedAgentBuild({ host, agentBuild, agentBudget }: HostSnapshot): AgentBuild | undefined {
  const permit = entryOf(agentBudget?.spec.permits ?? {}, host.metadata.name);
  return agentBuild && permit?.stateId === nameOfBuild(agentBuild) ? agentBuild : undefined;
}

function containersOf({ machine, containers }: HostSnapshot): Assignment["containers"] {
  // Until the host has first been ready, its profiles may still be installing a runtime.
  if (machine?.status.firstReadyAt === undefined) return {};
  return Object.fromEntries(containers.map((container) => [container.metadata.name, containerMark(container)]));
}

/** The part of an assignment that does not come from profiles, and is sent even if those are refused. */
function besideProfiles(snapshot: HostSnapshot, nowMs: number): Partial<Assignment> {
  const { host, machine, infrastructure, membership, link } = snapshot;
  const isLiftedOnHost = host.spec.hold?.id === link.report?.liftedHold;
  return {
    hold: isLiftedOnHost ? undefined : inForce(host.spec.hold, nowMs),
    liftedHold: host.spec.liftedHold,
    agentBuild: permittedAgentBuild(snapshot),
    balancers: balancersOf(host, infrastructure),
    containers: containersOf(snapshot),
    nodeNetwork: nodeNetworkOf(machine, effectiveSpec(infrastructure), membership?.spec),
  };
}

export function planAssignment(snapshot: HostSnapshot, environment: HostEnvironment): PlannedAssignment {
  const { host, membership, loan } = snapshot;
  const rest = besideProfiles(snapshot, environment.nowMs);
  const declared = assignmentFor(host, declarationsOf(snapshot), membership, environment.keyring);
  if ("reason" in declared) return { assignment: { ...Assignment.create(), ...rest }, refusal: declared };

  const permitted = loan?.spec.returning
    ? whileReturning(declared, loan)
    : withPermit(declared, snapshot, environment.defaultTrialTimes);
  return { assignment: { ...permitted, ...rest }, refusal: undefined };
}
