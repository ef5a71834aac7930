// Reads a cluster's snapshot, has the planner decide, and carries the plan out.
import { randomUUID } from "node:crypto";
import type { Cluster, Hook } from "../../../libs/api/index.js";
import { type AnyResource, type Kind, keyOf, kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import type { Reason } from "../../../libs/api/reasons.js";
import { messageOf } from "../../../libs/base/errors.js";
import { BY_BUSY_KEYS, Controller, type Requeue } from "../../../libs/controller/controller.js";
import { byCluster, byProject } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { hasEnginesFor, loadEnginesFor } from "../../../libs/model/cluster/engines.js";
import { isUnused } from "../../../libs/model/machine/spare-hosts.js";
import { outputName } from "../../../libs/server/hosts/host-logs.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { HookCaller } from "./hook-caller.js";
import type { ClusterSnapshot } from "./planner/facts/snapshot.js";
import { type ClusterPlan, planCluster } from "./planner/plan-cluster.js";
import { sendRequests, stepEvents } from "./send-requests.js";
import { CLUSTER_PARTS, type ProjectReader, readSnapshot } from "./snapshot-source.js";

const MAX_SLEEP_MS = 86_400_000;
/** A timer can fire a little early, and the plan would then find that its time has not come. */
const WAKE_MARGIN_MS = 5;

/** Returns a function that gives a view of one project in the cache. */
function projectReaders({ cache }: Term): (project: string) => ProjectReader {
  const partIndexes = new Map(CLUSTER_PARTS.map((kind) => [kind, cache.index(kind, byCluster)]));
  const unusedHostsIn = cache.index(kinds.host, (host) => (isUnused(host) ? byProject(host) : []));
  return (project) => ({
    get: (kind, name) => cache.get(kind, keyOf({ project, name })),
    partsOf<T extends AnyResource>(kind: Kind<T>, name: string) {
      return (partIndexes.get(kind)?.(keyOf({ project, name })) ?? []) as T[];
    },
    unusedHosts: () => unusedHostsIn(project),
  });
}

function waitsForSpareHost({ status }: Whole<Cluster>): boolean {
  return status.waits.some(({ reason }) => reason === ("NoSpareHost" satisfies Reason));
}

/** Wakes a cluster whenever anything that its snapshot is read from changes. */
function wakeOnChanges({ cache }: Term, controller: Controller): void {
  function wakeAll(clusters: readonly Whole<Cluster>[]): void {
    for (const { metadata } of clusters) controller.wake(keyOf(metadata));
  }
  cache.onChange(kinds.cluster, (cluster) => wakeAll([cluster]));
  for (const kind of CLUSTER_PARTS) {
    cache.onChange(kind, (part) => {
      for (const key of byCluster(part)) controller.wake(key);
    });
  }

  const clustersIn = cache.index(kinds.cluster, byProject);
  const sharedKinds: readonly Kind[] = [kinds.clusterClass, kinds.hook, kinds.secret];
  for (const kind of sharedKinds) cache.onChange(kind, ({ metadata }) => wakeAll(clustersIn(metadata.project)));

  // A host becomes spare when it enrols or is given back, and its name is free once its last machine is gone.
  const shortOfHostsIn = cache.index(kinds.cluster, (cluster) =>
    waitsForSpareHost(cluster) ? byProject(cluster) : [],
  );
  cache.onChange(kinds.host, (host) => {
    if (isUnused(host)) wakeAll(shortOfHostsIn(host.metadata.project));
  });
  cache.onChange(kinds.machine, ({ metadata }, _before, isRemoved) => {
    if (isRemoved) wakeAll(shortOfHostsIn(metadata.project));
  });
}

/** A simulation passes a `planner` that also checks each plan. */
export function clusterController(term: Term, context: ServiceContext, planner = planCluster): Controller {
  const { cache } = term;
  const readerOf = projectReaders(term);
  const hooksIn: (project: string) => readonly Whole<Hook>[] = cache.index(kinds.hook, byProject);
  const hooks = new HookCaller(context, term.signal, { hooksIn, wake: (key) => controller.wake(key) });
  /** Why another service has refused what a cluster last asked of it, by the cluster's key. */
  const serviceFailures = new Map<string, string>();

  function snapshotOf(key: string): ClusterSnapshot | undefined {
    const cluster = cache.get(kinds.cluster, key);
    if (cluster === undefined) return undefined;
    const { project, name } = cluster.metadata;
    const snapshot = readSnapshot(readerOf(project), name, {
      serviceFailure: serviceFailures.get(key),
      hookReplyTo: (question) => hooks.replyTo(cluster, question),
      outputOf: (operation) =>
        context.installation.keyring.unseal(outputName(operation), operation.status.sealedOutput),
    });
    // A class keeps its revisions, and cannot be deleted while a cluster uses it.
    if (snapshot === undefined) throw new Error(`its class has no revision ${cluster.spec.classRevision}`);
    return snapshot;
  }

  async function askOtherServices(cluster: Whole<Cluster>, plan: ClusterPlan, signal: AbortSignal): Promise<void> {
    if (plan.requests === undefined) return;
    const { revision, refusal } = await sendRequests(context.peers, plan.requests, cluster.status.releasing, signal);
    // The cache must show what the others have done, or the next plan would ask for it again.
    await cache.reached(revision, signal);
    if (refusal !== undefined) throw new Error(refusal);
    const events = stepEvents(referenceTo(kinds.cluster, cluster), plan.requests, plan.steps);
    await term.commit({ writes: [], events });
  }

  async function carryOut(key: string, cluster: Whole<Cluster>, plan: ClusterPlan, signal: AbortSignal): Promise<void> {
    for (const question of plan.hookCalls) hooks.call(cluster, question);
    await term.commit({ writes: plan.writes, events: plan.events });
    for (const question of plan.recordedHookReplies) hooks.forget(cluster, question);
    try {
      await askOtherServices(cluster, plan, signal);
      serviceFailures.delete(key);
    } catch (error) {
      serviceFailures.set(key, messageOf(error));
      throw error;
    }
  }

  async function reconcile(key: string, signal: AbortSignal): Promise<Requeue> {
    // Nothing may be awaited between taking the snapshot and planning. A machine that reached the cache in between
    // would be missing from its group while its name was taken, so that one too many would be made, and another
    // removed.
    let snapshot = snapshotOf(key);
    while (snapshot && !hasEnginesFor(snapshot.classSpec)) {
      await loadEnginesFor(snapshot.classSpec);
      snapshot = snapshotOf(key);
    }
    if (snapshot === undefined) {
      serviceFailures.delete(key);
      return undefined;
    }
    const plan = planner(snapshot, { nowMs: Date.now(), newUid: randomUUID });
    await carryOut(key, snapshot.cluster, plan, signal);
    if (!Number.isFinite(plan.wakeAtMs)) return undefined;
    return { afterMs: Math.min(MAX_SLEEP_MS, plan.wakeAtMs - Date.now() + WAKE_MARGIN_MS) };
  }

  const controller = new Controller({ name: "cluster", log: term.log, reconcile, pace: BY_BUSY_KEYS });
  wakeOnChanges(term, controller);
  return controller;
}
