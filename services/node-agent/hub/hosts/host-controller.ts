// Sends each agent its assignment, and turns its reports into the Host's status. `planHost` decides both.

import type { AgentBuild, Assignment, Host, ProjectSpec } from "../../../../libs/api/index.js";
import { hostLoanKind, keyOf, kinds, type Whole } from "../../../../libs/api/kinds.js";
import { Controller, type Requeue } from "../../../../libs/controller/controller.js";
import { byCluster } from "../../../../libs/controller/indexes.js";
import type { Term } from "../../../../libs/controller/leadership.js";
import { AGENT_BUDGET, budgetKeyOf } from "../../../../libs/model/disruption/budgets.js";
import { canEvaluateConditions, loadConditionsFor } from "../../../../libs/model/kinds/host-profile/conditions.js";
import { bind } from "../../../../libs/model/machine/binding.js";
import { reaches } from "../../../../libs/model/profile/reach.js";
import { defaultTrialTimes } from "../../../../libs/model/profile/trial-times.js";
import type { Installation } from "../../../../libs/server/installation/installation.js";
import { countOne } from "../../../../libs/telemetry/metrics.js";
import { currentTrace } from "../../../../libs/telemetry/spans.js";
import { realArchitectureOf } from "../agent-upgrades.js";
import type { AgentBuilds } from "../public/agent-builds.js";
import type { Session } from "../streams/session.js";
import type { Sessions } from "../streams/sessions.js";
import type { HostIndexes } from "./host-indexes.js";
import type { HostSnapshot } from "./host-snapshot.js";
import { wakeHostsOnChanges } from "./host-wakeups.js";
import { planHost } from "./plan-host.js";

export function hostController(
  term: Term,
  sessions: Sessions,
  agentBuilds: AgentBuilds,
  installation: Installation,
  indexes: HostIndexes,
): Controller {
  const { cache, log } = term;
  const { machineOf, publishedFleets } = indexes;
  const settings = { keyring: installation.keyring, defaultTrialTimes: defaultTrialTimes() };
  /** The trace of each change that could not be sent yet, because the host's agent is not connected. */
  const unsentTraces = new Map<string, string>();

  function projectOf({ metadata }: Whole<Host>): ProjectSpec | undefined {
    return cache.get(kinds.project, keyOf({ project: "", name: metadata.project }))?.spec;
  }

  /** Returns the host's session. One that is still open for a deleted host of the same name does not count. */
  function sessionOf({ metadata }: Whole<Host>): Session | undefined {
    const session = sessions.get(keyOf(metadata));
    return session?.hostUid === metadata.uid ? session : undefined;
  }

  function snapshotOf(stored: Whole<Host>, agentBuild: AgentBuild | undefined): HostSnapshot {
    const { project } = stored.metadata;
    const key = keyOf(stored.metadata);
    const loan = cache.get(hostLoanKind, key);
    const machine = machineOf(stored);
    const host = bind(stored, machine, loan);
    const [clusterKey = ""] = byCluster(host);
    const session = sessionOf(host);
    return {
      stored,
      host,
      machine,
      loan,
      containers: indexes.containersOn(key),
      profiles: indexes.profilesIn(project).filter((profile) => reaches(profile, host)),
      profilesOfProject: indexes.profilesIn(project),
      project: projectOf(host),
      cluster: cache.get(kinds.cluster, clusterKey),
      infrastructure: cache.get(kinds.clusterInfrastructure, clusterKey),
      membership: cache.get(kinds.clusterMembership, clusterKey),
      budget: cache.get(kinds.disruptionBudget, budgetKeyOf(host)),
      agentBudget: cache.get(kinds.disruptionBudget, keyOf({ project, name: AGENT_BUDGET })),
      agentBuild,
      link: {
        isConnected: session !== undefined,
        report: session?.report,
        graceLeftMs: sessions.graceLeftMs(host),
        unrecordedChanges: sessions.unrecordedChanges(key),
        refusedCopy: sessions.refusedCopy(key),
      },
      secretNamed: (name) => cache.get(kinds.secret, keyOf({ project, name })),
      hostsOfProject: () => indexes.hostsIn(project),
      machineOf,
      publishedFleet: publishedFleets.get(project),
      hostsWithId: indexes.hostsWithId,
    };
  }

  function send(host: Whole<Host>, assignment: Assignment): void {
    const key = keyOf(host.metadata);
    const session = sessionOf(host);
    const trace = currentTrace() || (unsentTraces.get(key) ?? "");
    if (session === undefined) {
      if (trace !== "") unsentTraces.set(key, trace);
      return;
    }
    unsentTraces.delete(key);
    if (installation.isPaused) session.withheld = assignment;
    else session.assign(assignment, trace);
  }

  async function reconcile(key: string): Promise<Requeue> {
    const stored = cache.get(kinds.host, key);
    if (stored === undefined) {
      unsentTraces.delete(key);
      return undefined;
    }
    const { project, name } = stored.metadata;
    const version = projectOf(stored)?.agentVersion;
    const agentBuild = version ? await agentBuilds.find(version, realArchitectureOf(stored)) : undefined;
    const snapshot = snapshotOf(stored, agentBuild);
    const specs = snapshot.profiles.map(({ spec }) => spec);
    if (!canEvaluateConditions(specs)) {
      await loadConditionsFor(specs);
      return { afterMs: 0 };
    }
    const { assignment, writes, events, wakeAfterMs } = planHost(snapshot, { ...settings, nowMs: Date.now() });

    send(stored, assignment);
    const changes = snapshot.link.unrecordedChanges;
    await term.commit({ writes, events, ...(changes.length > 0 && { actor: `agent:${name}` }) });
    sessions.noteRecorded(key, changes.length);
    for (const { repair } of changes) if (repair) countOne("drift_repairs", { project });
    return wakeAfterMs === undefined ? undefined : { afterMs: wakeAfterMs };
  }

  const controller = new Controller({ name: "host", log, reconcile });
  const wake = (key: string): void => controller.wake(key);
  sessions.onChange(wake);
  cache.onChange(kinds.host, ({ metadata }, _before, isRemoved) => {
    if (isRemoved) sessions.expel(keyOf(metadata));
  });
  wakeHostsOnChanges(cache, indexes, wake);
  if (installation.isPaused) {
    void installation.whenResumed(term.signal, () => {
      for (const { metadata } of cache.all(kinds.host)) wake(keyOf(metadata));
    });
  }
  return controller;
}
