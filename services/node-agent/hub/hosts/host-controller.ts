import { deepEqual } from "fast-equals";
import { nameOfBuild } from "../../../../libs/agent-package/build-names.js";
import {
  AVAILABLE,
  CONNECTED,
  fails,
  holds,
  isReady,
  READY,
  unknown,
  type Verdict,
  withConditions,
} from "../../../../libs/api/conditions.js";
import type { AgentBuild } from "../../../../libs/api/index.js";
import {
  Assignment,
  type Host,
  type HostLoan,
  type HostProfile,
  type HostStatus,
  type Machine,
} from "../../../../libs/api/index.js";
import { hostLoanKind, keyOf, kinds, referenceTo, specChanged, type Whole } from "../../../../libs/api/kinds.js";
import { entryOf } from "../../../../libs/api/labels.js";
import type { Cache } from "../../../../libs/controller/cache.js";
import { Controller, type Requeue } from "../../../../libs/controller/controller.js";
import { byCluster, byContainerHost, byProject } from "../../../../libs/controller/indexes.js";
import type { Term } from "../../../../libs/controller/leadership.js";
import { AGENT_BUDGET, budgetKeyOf } from "../../../../libs/disruption/budgets.js";
import { effectiveSpec } from "../../../../libs/kubernetes/endpoint.js";
import { bind, containerMark, machineBehind } from "../../../../libs/machines/binding.js";
import { ingressProfiles } from "../../../../libs/machines/ingress-profiles.js";
import { inForce } from "../../../../libs/profiles/holds.js";
import {
  defaultTrialTimes,
  longestTrialTimes,
  SIMULATED_TIMES,
  type TrialTimes,
} from "../../../../libs/profiles/trial-times.js";
import { requestDeletion, update } from "../../../../libs/store/writes.js";
import type { Installation } from "../../../../libs/system/installation/installation.js";
import { countOne } from "../../../../libs/telemetry/metrics.js";
import { currentTrace } from "../../../../libs/telemetry/spans.js";
import { realArchitectureOf } from "../agent-upgrades.js";
import { assignmentFor, type Refusal, reaches } from "../assignment/desired-state.js";
import { balancersOf } from "../assignment/ingresses.js";
import { nodeNetworkOf } from "../assignment/node-network.js";
import type { AgentBuilds } from "../public/agent-builds.js";
import type { Session } from "../streams/session.js";
import type { Sessions } from "../streams/sessions.js";
import { eventOf, newsOf } from "./host-news.js";
import { availability, bounded, readiness, reportedStatus } from "./host-status.js";
import { twinKeys, twinWarnings } from "./twins.js";

const SILENT = "its agent has no connection to the hub";
const LOOK_AGAIN_MS = 30_000;

export function secretGenerations(cache: Cache, profiles: readonly Whole<HostProfile>[]): Record<string, number> {
  const secrets = profiles.flatMap((profile) =>
    kinds.hostProfile
      .uses(profile)
      .flatMap(({ name }) => cache.get(kinds.secret, keyOf({ ...profile.metadata, name })) ?? []),
  );
  return Object.fromEntries(secrets.map(({ metadata }) => [metadata.name, metadata.generation]));
}

/** Sends each agent its assignment, and turns its reports into the Host's status. */
export function hostController(
  term: Term,
  sessions: Sessions,
  agentBuilds: AgentBuilds,
  installation: Installation,
): Controller {
  const { keyring } = installation;
  const defaultTimes = defaultTrialTimes();
  /** The trace of each change that has not been sent, as the host's agent is not there yet. */
  const unsentTraces = new Map<string, string>();
  const { cache, log } = term;
  const profilesIn = cache.index(kinds.hostProfile, byProject);
  const hostsIn = cache.index(kinds.host, byProject);
  const hostsOf = cache.index(kinds.host, byCluster);
  const twinsOf = cache.index(kinds.host, twinKeys);
  const containersOn = cache.index(kinds.machine, byContainerHost);
  const projectOf = ({ metadata }: Whole<Host>) =>
    cache.get(kinds.project, keyOf({ project: "", name: metadata.project }));

  function wantedOf(
    host: Whole<Host>,
    profiles: readonly Whole<HostProfile>[],
    machine: Whole<Machine> | undefined,
    loan: Whole<HostLoan> | undefined,
  ): Assignment | Refusal {
    const { project, name } = host.metadata;
    const infrastructure = cache.get(kinds.clusterInfrastructure, byCluster(host)[0] ?? "");
    const declarations = {
      profiles,
      ingressProfiles: infrastructure ? ingressProfiles(infrastructure) : [],
      project: projectOf(host)?.spec,
      hosts: () => hostsIn(project),
      machineOf: () => machine,
      infrastructureOf: () => infrastructure,
      sealedSecret: (secret: string) => cache.get(kinds.secret, keyOf({ project, name: secret }))?.spec.sealed,
    };
    const wanted = assignmentFor(
      host,
      declarations,
      cache.get(kinds.clusterMembership, byCluster(host)[0] ?? ""),
      keyring,
    );
    if ("reason" in wanted) return wanted;
    // Its cluster has let it go, which is the permit. The agent adds what it puts back, so this is another state.
    if (loan?.spec.returning)
      return {
        ...wanted,
        stateId: `${wanted.stateId} returning`,
        permit: `return ${loan.metadata.uid}`,
        loan: loan.spec.machineUid,
        returning: true,
      };
    wanted.loan = loan?.spec.machineUid ?? "";
    const { permits = {}, claims = {} } = cache.get(kinds.disruptionBudget, budgetKeyOf(host))?.spec ?? {};
    const permit = entryOf(permits, name);
    const declaredTimes = [...profiles.map(({ spec }) => spec), { minReady: permit?.minReady }];
    const times = longestTrialTimes(declaredTimes, defaultTimesOf(host, machine));
    const isPermitted = permit?.stateId === wanted.stateId;
    return {
      ...wanted,
      ...times,
      ...(isPermitted && { permit: permit.id, wavesOnly: permit.wavesOnly ?? false }),
      // What answers on a node is its pods, which have left while it is being worked on.
      ...(machine?.spec.versions && Object.hasOwn(claims, name) && { ingressChecks: {} }),
    };
  }

  function defaultTimesOf({ status }: Whole<Host>, machine: Whole<Machine> | undefined): TrialTimes {
    if (status.facts?.simulated) return SIMULATED_TIMES;
    // A new node serves nobody before it joins, and joining is a longer test of it than a wait would be.
    const isAboutToJoin = machine?.spec.versions !== undefined && !status.kubernetes?.joined;
    return isAboutToJoin ? { ...defaultTimes, minReadyMs: 0 } : defaultTimes;
  }

  function isAgentsTurn({ metadata: { project, name } }: Whole<Host>, build: AgentBuild): boolean {
    const permits = cache.get(kinds.disruptionBudget, keyOf({ project, name: AGENT_BUDGET }))?.spec.permits ?? {};
    return entryOf(permits, name)?.stateId === nameOfBuild(build);
  }

  function verdictsOn(
    host: Whole<Host>,
    wanted: Assignment | Refusal,
    session: Session | undefined,
    isNew: boolean,
  ): Record<string, Verdict> {
    const verdicts: Record<string, Verdict> = {};
    const report = session?.report;
    if (session) verdicts[CONNECTED] = holds("Connected");
    if (report && !report.working) verdicts[AVAILABLE] = availability(report);
    if (!session && sessions.graceLeftMs(host) <= 0) {
      verdicts[CONNECTED] = fails("AgentSilent", SILENT);
      verdicts[AVAILABLE] = verdicts[READY] = unknown("AgentSilent", SILENT);
    } else if (!("reason" in wanted) && (report || isNew)) {
      // With no report and nothing new to do, the last verdict stands while the agent finds its way back.
      verdicts[READY] = readiness(wanted, report);
    }
    if ("reason" in wanted) verdicts[READY] = fails(wanted.reason, wanted.message);
    return verdicts;
  }

  async function reconcile(key: string): Promise<Requeue> {
    const stored = cache.get(kinds.host, key);
    if (stored === undefined) return void unsentTraces.delete(key);
    const loan = cache.get(hostLoanKind, key);
    const machine = machineBehind(stored, cache.get(kinds.machine, key), loan);
    const host = bind(stored, machine, loan);
    const version = projectOf(host)?.spec.agentVersion ?? "";
    const agentBuild = version === "" ? undefined : await agentBuilds.find(version, realArchitectureOf(host));
    const open = sessions.get(key);
    const session = open?.hostUid === host.metadata.uid ? open : undefined;
    const report = session?.report;
    const profiles = profilesIn(host.metadata.project).filter((profile) => reaches(profile, host));
    const wanted = wantedOf(host, profiles, machine, loan);
    const { liftedHold } = host.spec;
    const hold = host.spec.hold?.id === report?.liftedHold ? undefined : inForce(host.spec.hold, Date.now());
    const [cluster = ""] = byCluster(host);
    const infrastructure = cache.get(kinds.clusterInfrastructure, cluster);
    const balancers = balancersOf(host, infrastructure);
    const nodeNetwork = nodeNetworkOf(
      machine,
      effectiveSpec(infrastructure),
      cache.get(kinds.clusterMembership, cluster)?.spec,
    );
    // Until it has first been ready, its profiles may still be installing a runtime.
    const containers = Object.fromEntries(
      (machine?.status.firstReadyAt ? containersOn(key) : []).map((each) => [each.metadata.name, containerMark(each)]),
    );
    const assignment = {
      ...("reason" in wanted ? Assignment.create() : wanted),
      hold,
      liftedHold,
      // An agent of any release upgrades itself as soon as it is named a build.
      agentBuild: agentBuild && isAgentsTurn(host, agentBuild) ? agentBuild : undefined,
      balancers,
      containers,
      nodeNetwork,
    };
    const trace = currentTrace() || (unsentTraces.get(key) ?? "");
    if (session) unsentTraces.delete(key);
    else if (trace !== "") unsentTraces.set(key, trace);
    if (session && installation.isPaused) session.withheld = assignment;
    else session?.assign(assignment, trace);

    const generations = {
      profiles: Object.fromEntries(profiles.map(({ metadata }) => [metadata.name, metadata.generation])),
      secrets: secretGenerations(cache, profiles),
    };
    const verdicts = verdictsOn(
      host,
      wanted,
      session,
      !deepEqual({ ...host.status, ...generations }, host.status) || host.spec.machineUid !== stored.spec.machineUid,
    );
    const conditions = withConditions(host.status.conditions, verdicts, new Date());
    const status: HostStatus = { ...host.status, ...(report && reportedStatus(report)), ...generations, conditions };
    const isOfWanted = "stateId" in wanted && wanted.stateId === status.stateId;
    status.wantsPermit &&= isOfWanted;
    if ("stateId" in wanted && !isOfWanted) status.failedChange = undefined;
    const missingBuild = version !== "" && agentBuild === undefined;
    const copy = sessions.refusedCopy(key);
    if (report) {
      status.warnings.push(...twinWarnings(host, twinsOf));
      if (missingBuild)
        status.warnings.push(`the hub has no build of the agent ${version}; add it, or change agentVersion`);
    }
    if (copy && !status.warnings.includes(copy)) status.warnings = [...status.warnings, bounded(copy)];

    const isBack = loan?.spec.returning && report && verdicts[READY] && isReady({ ...host, status });
    const { metadata, spec } = isBack ? bind(host, undefined, undefined) : host;
    const write = update(kinds.host, stored, { metadata, spec: { ...spec, hold }, status });
    const writes = isBack ? [write, requestDeletion(hostLoanKind, loan)] : [write];
    const done = sessions.unrecordedChanges(key);
    const subject = referenceTo(kinds.host, host);
    const events = [...done.map(eventOf), ...newsOf(host, write.resource)].map((event) => ({ ...event, subject }));
    await term.commit({ writes, events, ...(done.length > 0 && { actor: `agent:${host.metadata.name}` }) });
    sessions.noteRecorded(key, done.length);
    for (const { repair } of done) if (repair) countOne("drift_repairs", { project: host.metadata.project });
    const graceMs = session ? 0 : sessions.graceLeftMs(host);
    return graceMs > 0 ? { afterMs: graceMs + 10 } : copy || missingBuild ? { afterMs: LOOK_AGAIN_MS } : undefined;
  }

  const controller = new Controller({ name: "host", log, reconcile });
  const wakeAll = (hosts: readonly Whole<Host>[]): void => {
    for (const { metadata } of hosts) controller.wake(keyOf(metadata));
  };
  const looksAtOtherHosts = ({ spec }: Whole<HostProfile>): boolean =>
    Boolean(spec.hostname || spec.software?.hostname) ||
    Object.values(spec.firewall?.allow ?? {}).some((rule) => rule.fromSelector);
  const asOthersSeeIt = (host: Whole<Host> | undefined): unknown => [
    host?.metadata.labels,
    host?.status.facts?.addresses,
  ];

  if (installation.isPaused) void installation.whenResumed(term.signal, () => wakeAll(cache.all(kinds.host)));
  sessions.onChange((key) => controller.wake(key));
  cache.onChange(kinds.host, (host, before, removed) => {
    if (removed) sessions.expel(keyOf(host.metadata));
    else wakeAll([host]);
    const keys = [twinKeys(host), before && !removed ? twinKeys(before) : []];
    if (!deepEqual(keys[0], keys[1])) wakeAll(keys.flat().flatMap(twinsOf));
    const matters = removed || !deepEqual(asOthersSeeIt(host), asOthersSeeIt(before));
    if (matters && profilesIn(host.metadata.project).some(looksAtOtherHosts)) wakeAll(hostsIn(host.metadata.project));
  });
  cache.onChange(kinds.hostProfile, (profile, before, removed) => {
    if (removed || specChanged(profile, before)) wakeAll(hostsIn(profile.metadata.project));
  });
  cache.onChange(kinds.machine, (machine, before, removed) => {
    const matters = (each: Whole<Machine> | undefined): unknown => [
      each?.metadata.labels,
      each?.status.firstReadyAt,
      each?.status.addresses,
    ];
    if (removed || specChanged(machine, before) || !deepEqual(matters(machine), matters(before)))
      controller.wake(keyOf(machine.metadata));
    for (const key of byContainerHost(machine)) controller.wake(key);
  });
  cache.onChange(hostLoanKind, ({ metadata }) => controller.wake(keyOf(metadata)));
  cache.onChange(kinds.clusterInfrastructure, (infrastructure, before) => {
    const matters = (each: typeof before): unknown => [
      each?.status.endpoint,
      each?.status.ingresses.map(({ revision }) => revision),
    ];
    if (specChanged(infrastructure, before) || !deepEqual(matters(infrastructure), matters(before)))
      wakeAll(hostsOf(keyOf(infrastructure.metadata)));
  });
  cache.onChange(kinds.secret, ({ metadata }) => wakeAll(hostsIn(metadata.project)));
  cache.onChange(kinds.project, ({ metadata }) => wakeAll(hostsIn(metadata.name)));
  cache.onChange(kinds.clusterMembership, (membership, before) => {
    if (specChanged(membership, before)) wakeAll(hostsOf(keyOf(membership.metadata)));
  });
  cache.onChange(kinds.disruptionBudget, ({ metadata: { project }, spec }, before) => {
    for (const name of Object.keys({ ...spec.permits, ...before?.spec.permits }))
      controller.wake(keyOf({ project, name }));
  });
  return controller;
}
