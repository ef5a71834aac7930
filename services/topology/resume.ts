// After oakum's database is restored from a backup, oakum stays paused. This call compares the backup with what the
// agents and providers report, and ends the pause.

import { conditionOf, isReady, READY, SWEPT } from "../../libs/api/conditions.js";
import type { Identity } from "../../libs/api/index.js";
import {
  type Difference,
  type Host,
  NodeAgentServiceService,
  type Provider,
  type ResumeAfterRestoreResponse,
  type SurveyedAgent,
} from "../../libs/api/index.js";
import {
  type AnyResource,
  identityKind,
  installationKind,
  type Kind,
  keyOf,
  kinds,
  referenceTo,
  type Whole,
} from "../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../libs/api/labels.js";
import { count, listSome } from "../../libs/base/text.js";
import { pollUntil } from "../../libs/base/waiting.js";
import { LOCAL_HOLD_PREFIX } from "../../libs/model/profile/holds.js";
import { failedPrecondition } from "../../libs/rpc/errors.js";
import type { Call } from "../../libs/rpc/handlers.js";
import { readInstallation } from "../../libs/server/installation/installation.js";
import type { ServiceContext } from "../../libs/server/process/service.js";
import type { Store } from "../../libs/store/store.js";
import { retryConflicts } from "../../libs/store/store.js";
import { update, updateStatus } from "../../libs/store/writes.js";

const PROVIDERS_WITHIN_MS = 15_000;
const UNKNOWN_MACHINES = ["UnknownAgent", "UnknownInstances"];

/** Lists how an agent's report differs from the backup's record of its host. */
function agentDifferences(agent: SurveyedAgent, host: Whole<Host> | undefined): Difference[] {
  const differences: Difference[] = [];
  function add(reason: string, message: string): void {
    differences.push({ subject: agent.host, reason, message });
  }

  if (agent.unknown)
    add("UnknownAgent", "its agent calls, and the backup does not have it; it keeps its state, and is left alone");
  if (agent.silent) add("AgentSilent", "its agent does not answer; it may have been replaced since the backup");
  const operations = agent.laterOperations.map(({ description }) => description);
  if (operations.length > 0) add("LaterOperations", `since the backup it has run: ${listSome(operations)}`);
  const steps = agent.changes.map(({ action, area, target }) => `${action} ${area} ${target}`);
  if (steps.length > 0) add("OtherState", `resuming would ${listSome(steps)}`);

  // A hold that was placed on the host itself does not depend on the database.
  const hold = host?.status.hold;
  const isHoldLost = hold !== undefined && !hold.id.startsWith(LOCAL_HOLD_PREFIX) && !host?.spec.hold;
  if (isHoldLost) add("HoldLost", "resuming would lift its hold; place that again first");
  return differences;
}

function providerDifferences(provider: Whole<Provider>, isSurveyed: boolean): Difference[] {
  const subject = referenceTo(kinds.provider, provider);
  const { sparedInstances, unknownInstances } = provider.status;
  const cause = conditionOf(provider, isReady(provider) ? SWEPT : READY)?.message || "it has not answered yet";
  if (!isSurveyed) return [{ subject, reason: "ProviderUnread", message: `its instances cannot be listed: ${cause}` }];
  const message = `${count(sparedInstances.length, "instance")} that the backup does not have, left alone: ${listSome(unknownInstances)}`;
  return sparedInstances.length > 0 ? [{ subject, reason: "UnknownInstances", message }] : [];
}

function identityDifferences(identity: Whole<Identity>): Difference[] {
  if (!identity.status.suspended) return [];
  const message = `it may have been revoked since; if not, run \`oakum identity confirm ${identity.metadata.name}\``;
  return [{ subject: referenceTo(identityKind, identity), reason: "Suspended", message }];
}

async function inAllProjects<T extends AnyResource>(store: Store, kind: Kind<T>): Promise<T[]> {
  const { entries } = await store.snapshot([kind]);
  return entries.map(({ resource }) => resource as T);
}

type Comparison = Readonly<{
  differences: Difference[];
  /**
   * The keys of clusters that may have changed since the backup. Acting on them could replace or downgrade a live node.
   */
  doubtfulClusters: ReadonlySet<string>;
  /** A GitSource in one of these projects would build a second copy of a cluster that was made after the backup. */
  projectsWithUnknownMachines: ReadonlySet<string>;
}>;

async function compareWithBackup(
  { store, peers }: ServiceContext,
  restoredAt: Date | undefined,
  signal: AbortSignal,
): Promise<Comparison> {
  const isSurveyed = (provider: Whole<Provider>): boolean =>
    Number(provider.status.surveyedRestore) === Number(restoredAt);
  const hub = (await peers.connect("node-agent")).stub(NodeAgentServiceService);
  const [{ items: agents }] = await Promise.all([
    hub.surveyAgents({}, signal),
    pollUntil(async () => (await inAllProjects(store, kinds.provider)).every(isSurveyed), PROVIDERS_WITHIN_MS, signal),
  ]);

  const hosts = await inAllProjects(store, kinds.host);
  const hostByUid = new Map(hosts.map((host) => [host.metadata.uid, host]));
  const providers = await inAllProjects(store, kinds.provider);
  const identities = await store.all(identityKind, "");
  const differences = [
    ...providers.flatMap((provider) => providerDifferences(provider, isSurveyed(provider))),
    ...agents.flatMap((agent) => agentDifferences(agent, hostByUid.get(agent.host?.uid ?? ""))),
    ...identities.flatMap(identityDifferences),
  ];

  const doubtfulClusters = new Set<string>();
  for (const { host, silent, laterOperations } of agents) {
    const metadata = hostByUid.get(host?.uid ?? "")?.metadata;
    if (metadata && (silent || laterOperations.length > 0))
      doubtfulClusters.add(keyOf({ project: metadata.project, name: metadata.labels[CLUSTER_LABEL] ?? "" }));
  }
  const unknownMachines = differences.filter(({ reason }) => UNKNOWN_MACHINES.includes(reason));
  const projectsWithUnknownMachines = new Set(unknownMachines.flatMap(({ subject }) => subject?.project || []));
  return { differences, doubtfulClusters, projectsWithUnknownMachines };
}

/** Ends the pause of the installation, but pauses the clusters and GitSources on which it is not safe to act yet. */
export async function resumeAfterRestore(
  context: ServiceContext,
  dryRun: boolean,
  { actor, signal }: Call,
): Promise<ResumeAfterRestoreResponse> {
  const { store, installation } = context;
  const { restore } = (await readInstallation(store)).status;
  if (!restore?.paused)
    throw failedPrecondition("NOT_PAUSED", "oakum is not paused by a restore; to resume a cluster, name it");
  const { differences, doubtfulClusters, projectsWithUnknownMachines } = await compareWithBackup(
    context,
    restore.restoredAt,
    signal,
  );

  return retryConflicts(async () => {
    const allClusters = await inAllProjects(store, kinds.cluster);
    const clusters = allClusters.filter(({ metadata }) => doubtfulClusters.has(keyOf(metadata)));
    const pausedClusters = clusters.map((cluster) => referenceTo(kinds.cluster, cluster));
    const allSources = await inAllProjects(store, kinds.gitSource);
    const sources = allSources.filter(({ metadata }) => projectsWithUnknownMachines.has(metadata.project));
    const pausedSources = sources.map((source) => referenceTo(kinds.gitSource, source));
    if (dryRun) return { differences, pausedClusters, pausedSources };

    const record = await readInstallation(store);
    const paused = { reason: "Paused", warning: true };
    await store.commit({
      writes: [
        updateStatus(installationKind, record, { restore: { ...restore, paused: false } }),
        ...clusters.map((cluster) => update(kinds.cluster, cluster, { spec: { ...cluster.spec, paused: true } })),
        ...sources.map((source) => update(kinds.gitSource, source, { spec: { ...source.spec, paused: true } })),
      ],
      events: [
        {
          subject: referenceTo(installationKind, record),
          reason: "Resumed",
          message: count(differences.length, "difference"),
        },
        ...pausedClusters.map((subject) => ({ ...paused, subject, message: "it may have moved on since the backup" })),
        ...pausedSources.map((subject) => ({
          ...paused,
          subject,
          message: "its project has machines that the backup does not have",
        })),
      ],
      actor,
    });
    installation.follow(await readInstallation(store));
    return { differences, pausedClusters, pausedSources };
  });
}
