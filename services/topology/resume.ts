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
import { retryConflicts } from "../../libs/store/store.js";
import { update, updateStatus } from "../../libs/store/writes.js";

const PROVIDERS_WITHIN_MS = 15_000;
const UNKNOWN_MACHINES = ["UnknownAgent", "UnknownInstances"];

function ofAgent(
  { host: subject, unknown, silent, laterOperations, changes }: SurveyedAgent,
  host?: Whole<Host>,
): Difference[] {
  const hold = host?.status.hold;
  const steps = changes.map(({ action, area, target }) => `${action} ${area} ${target}`);
  const messages = {
    UnknownAgent: unknown && "its agent calls, and the backup does not have it; it keeps its state, and is left alone",
    AgentSilent: silent && "its agent does not answer; it may have been replaced since the backup",
    LaterOperations:
      laterOperations.length > 0 &&
      `since the backup it has run: ${listSome(laterOperations.map((each) => each.description))}`,
    OtherState: steps.length > 0 && `resuming would ${listSome(steps)}`,
    HoldLost:
      hold &&
      !hold.id.startsWith(LOCAL_HOLD_PREFIX) &&
      !host.spec.hold &&
      "resuming would lift its hold; place that again first",
  };
  return Object.entries(messages).flatMap(([reason, message]) => (message ? { subject, reason, message } : []));
}

function ofProvider(provider: Whole<Provider>, isSurveyed: boolean): Difference[] {
  const subject = referenceTo(kinds.provider, provider);
  const { sparedInstances, unknownInstances } = provider.status;
  const cause = conditionOf(provider, isReady(provider) ? SWEPT : READY)?.message || "it has not answered yet";
  if (!isSurveyed) return [{ subject, reason: "ProviderUnread", message: `its instances cannot be listed: ${cause}` }];
  const message = `${count(sparedInstances.length, "instance")} that the backup does not have, left alone: ${listSome(unknownInstances)}`;
  return sparedInstances.length > 0 ? [{ subject, reason: "UnknownInstances", message }] : [];
}

function ofIdentity(identity: Whole<Identity>): Difference[] {
  if (!identity.status.suspended) return [];
  const message = `it may have been revoked since; if not, run \`oakum identity confirm ${identity.metadata.name}\``;
  return [{ subject: referenceTo(identityKind, identity), reason: "Suspended", message }];
}

export async function resumeAfterRestore(
  { store, peers, installation }: ServiceContext,
  dryRun: boolean,
  { actor, signal }: Call,
): Promise<ResumeAfterRestoreResponse> {
  const { restore } = (await readInstallation(store)).status;
  if (!restore?.paused)
    throw failedPrecondition("NOT_PAUSED", "oakum is not paused by a restore; to resume a cluster, name it");
  const everywhere = async <T extends AnyResource>(kind: Kind<T>): Promise<T[]> =>
    (await store.snapshot([kind])).entries.map(({ resource }) => resource as T);
  const isSurveyed = (provider: Whole<Provider>): boolean =>
    Number(provider.status.surveyedRestore) === Number(restore.restoredAt);
  const [{ items: agents }] = await Promise.all([
    (await peers.connect("node-agent")).stub(NodeAgentServiceService).surveyAgents({}, signal),
    pollUntil(async () => (await everywhere(kinds.provider)).every(isSurveyed), PROVIDERS_WITHIN_MS, signal),
  ]);
  const hosts = new Map((await everywhere(kinds.host)).map((host) => [host.metadata.uid, host]));
  const differences = [
    ...(await everywhere(kinds.provider)).flatMap((provider) => ofProvider(provider, isSurveyed(provider))),
    ...agents.flatMap((agent) => ofAgent(agent, hosts.get(agent.host?.uid ?? ""))),
    ...(await store.all(identityKind, "")).flatMap(ofIdentity),
  ];
  // Acting on an outdated picture of these could replace a live machine, or take a node back a version.
  const doubtful = new Set(
    agents.flatMap(({ host, silent, laterOperations }) => {
      const { project = "", labels = {} } = hosts.get(host?.uid ?? "")?.metadata ?? {};
      return silent || laterOperations.length > 0 ? keyOf({ project, name: labels[CLUSTER_LABEL] ?? "" }) : [];
    }),
  );

  // A source in one of these would build a cluster again that was made after the backup, beside the one that runs.
  const withUnknownMachines = new Set(
    differences.flatMap(({ subject, reason }) => (UNKNOWN_MACHINES.includes(reason) && subject?.project) || []),
  );

  return retryConflicts(async () => {
    const clusters = (await everywhere(kinds.cluster)).filter(({ metadata }) => doubtful.has(keyOf(metadata)));
    const pausedClusters = clusters.map((cluster) => referenceTo(kinds.cluster, cluster));
    const sources = (await everywhere(kinds.gitSource)).filter(({ metadata }) =>
      withUnknownMachines.has(metadata.project),
    );
    const pausedSources = sources.map((source) => referenceTo(kinds.gitSource, source));
    if (dryRun) return { differences, pausedClusters, pausedSources };
    const record = await readInstallation(store);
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
        ...pausedClusters.map((subject) => ({
          subject,
          reason: "Paused",
          message: "it may have moved on since the backup",
          warning: true,
        })),
        ...pausedSources.map((subject) => ({
          subject,
          reason: "Paused",
          message: "its project has machines that the backup does not have",
          warning: true,
        })),
      ],
      actor,
    });
    installation.follow(await readInstallation(store));
    return { differences, pausedClusters, pausedSources };
  });
}
