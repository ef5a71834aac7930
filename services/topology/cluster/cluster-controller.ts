import {
  type MachineResult,
  NodeAgentServiceService,
  type Operation,
  ProvisionerServiceService,
  Wait,
} from "../../../libs/api/index.js";
import {
  classRevisionName,
  groupKinds,
  type Kind,
  keyOf,
  kinds,
  referenceTo,
  type Whole,
} from "../../../libs/api/kinds.js";
import type { Reason } from "../../../libs/api/reasons.js";
import { messageOf } from "../../../libs/base/errors.js";
import { wantedRevision } from "../../../libs/blueprint/blueprint.js";
import { hasEnginesFor, loadEnginesFor } from "../../../libs/blueprint/engines.js";
import { BY_CROWD, Controller, type Requeue } from "../../../libs/controller/controller.js";
import { byCluster, byProject } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { isUnused, STATIC } from "../../../libs/machines/spare-hosts.js";
import { outputName } from "../../../libs/system/hosts/host-logs.js";
import type { ServiceContext } from "../../../libs/system/process/service.js";
import { NO_SPARE_HOST } from "../groups/spare-hosts.js";
import { HookCaller, handlersOf } from "../hooks/caller.js";
import { reportCluster } from "./cluster-status.js";
import type { ClusterState } from "./observe.js";
import type { Pass } from "./pass.js";
import { planCluster } from "./plan-cluster.js";

const CLUSTER_PARTS: readonly Kind[] = [
  ...groupKinds,
  kinds.machineSet,
  kinds.machine,
  kinds.host,
  kinds.operation,
  kinds.clusterInfrastructure,
  kinds.clusterMembership,
  kinds.disruptionBudget,
];
export const TOPOLOGY_KINDS: readonly Kind[] = [
  kinds.cluster,
  kinds.clusterClass,
  kinds.clusterClassRevision,
  kinds.hook,
  kinds.provider,
  kinds.secret,
  ...CLUSTER_PARTS,
];

/** Keeps one pass short, so that a large cluster takes turns with the others. The rest follows in the next. */
const MACHINES_PER_PASS = 50;
const LONGEST_SLEEP_MS = 86_400_000;

export function clusterController(term: Term, context: ServiceContext): Controller {
  const [{ cache }, { peers }] = [term, context];
  const groupsOf = groupKinds.map((kind) => ({ kind, of: cache.index(kind, byCluster) }));
  const setsOf = cache.index(kinds.machineSet, byCluster);
  const machinesOf = cache.index(kinds.machine, byCluster);
  const hostsOf = cache.index(kinds.host, byCluster);
  const operationsOf = cache.index(kinds.operation, byCluster);
  const hooksIn = cache.index(kinds.hook, byProject);
  const clustersIn = cache.index(kinds.cluster, byProject);
  const unusedIn = cache.index(kinds.host, (host) => (isUnused(host) ? byProject(host) : []));
  const shortOfHostsIn = cache.index(kinds.cluster, (cluster) =>
    cluster.status.waits.some(({ reason }) => reason === NO_SPARE_HOST) ? byProject(cluster) : [],
  );
  const hooks = new HookCaller(context, term.signal, (key) => controller.wake(key));
  /** Why another service last refused what a cluster asked of it. */
  const refusals = new Map<string, string>();

  function stateOf(key: string): ClusterState | undefined {
    const cluster = cache.get(kinds.cluster, key);
    if (cluster === undefined) return undefined;
    const named = (name: string): string => keyOf({ project: cluster.metadata.project, name });
    const revision = wantedRevision(
      cluster,
      cache.get(kinds.clusterClass, named(cluster.spec.class))?.metadata.generation ?? 0,
    );
    // A class keeps its revisions, and cannot be deleted while a cluster uses it.
    const pattern = cache.get(kinds.clusterClassRevision, named(classRevisionName(cluster.spec.class, revision)))?.spec;
    if (pattern === undefined) throw new Error(`its class has no revision ${revision}`);
    return {
      ...{
        cluster,
        revision,
        pattern,
        sets: setsOf(key),
        machines: machinesOf(key),
        hosts: hostsOf(key),
        operations: operationsOf(key),
      },
      infrastructure: cache.get(kinds.clusterInfrastructure, key),
      membership: cache.get(kinds.clusterMembership, key) ?? kinds.clusterMembership.complete({}),
      budget: cache.get(kinds.disruptionBudget, key),
      groups: groupsOf.flatMap(({ kind, of }) => of(key).map((resource) => ({ kind, resource }))),
      isTaken: (kind: Kind, name: string) => cache.get(kind, named(name)) !== undefined,
      isStatic: (provider: string) => cache.get(kinds.provider, named(provider))?.spec.type === STATIC,
      secretGeneration: (name: string) => cache.get(kinds.secret, named(name))?.metadata.generation ?? 0,
      outputOf: (operation: Whole<Operation>) =>
        context.installation.keyring.unseal(outputName(operation), operation.status.sealedOutput),
      unusedHosts: () => unusedIn(cluster.metadata.project),
    };
  }

  /** Resolves once the cache shows what the others did, so that the next pass does not ask again. */
  async function askOthers(pass: Pass, signal: AbortSignal): Promise<void> {
    const provisioner = (await peers.connect("provisioner")).stub(ProvisionerServiceService);
    const [create, update, destroy] = [pass.create, pass.update, pass.destroy].map((machines) =>
      machines.slice(0, MACHINES_PER_PASS),
    );
    const [results, revisions]: [MachineResult[], number[]] = [[], []];
    if (pass.infrastructure)
      revisions.push((await provisioner.ensureInfrastructure(pass.infrastructure, signal)).metadata?.revision ?? 0);
    if (create?.length) results.push(...(await provisioner.createMachines({ machines: create }, signal)).results);
    if (update?.length) results.push(...(await provisioner.updateMachines({ machines: update }, signal)).results);
    if (destroy?.length)
      results.push(
        ...(
          await provisioner.destroyMachines(
            {
              machines: destroy.map((machine) => referenceTo(kinds.machine, machine)),
              keepInstances: pass.status.releasing,
            },
            signal,
          )
        ).results,
      );
    const { start, remove } = pass.operations;
    if (start.length + remove.length > 0) {
      const hub = (await peers.connect("node-agent")).stub(NodeAgentServiceService);
      revisions.push((await hub.editOperations({ start, remove }, signal)).revision);
    }
    await cache.reached(
      Math.max(...revisions, ...results.map(({ machine }) => machine?.metadata?.revision ?? 0)),
      signal,
    );
    const refusal = results.find(({ error }) => error)?.error;
    if (refusal) throw new Error(refusal.message);

    const later = new Set(
      [pass.create, pass.update, pass.destroy].flatMap((machines) =>
        machines.slice(MACHINES_PER_PASS).map(({ metadata }) => metadata.name),
      ),
    );
    const events = pass.steps
      .filter(({ machine, action }) => !later.has(machine) || !["create", "restart", "delete"].includes(action))
      .map(({ kind, action, machine, detail }) => ({
        subject: pass.subject,
        reason: "Step",
        message: `${action} ${kind ? `${kind} ` : ""}${machine}${detail && ` (${detail})`}`,
      }));
    await term.commit({ writes: [], events });
  }

  async function reconcile(key: string, signal: AbortSignal): Promise<Requeue> {
    // Nothing may be awaited between reading the state and planning. A machine that reached the cache in between would
    // be missing from its group while its name was taken, so that one too many would be made, and another removed.
    let state = stateOf(key);
    while (state && !hasEnginesFor(state.pattern)) {
      await loadEnginesFor(state.pattern);
      state = stateOf(key);
    }
    if (state === undefined) return void refusals.delete(key);
    const { cluster } = state;
    const pass = planCluster(
      state,
      (question) =>
        hooks.replyTo(cluster, handlersOf(hooksIn(cluster.metadata.project), cluster, question.hook), question),
      Date.now(),
    );
    if (!pass.asksOthers) refusals.delete(key);
    const refusal = refusals.get(key);
    // It comes first, since the other waits follow from it.
    if (refusal)
      pass.waits.unshift({
        ...Wait.create(),
        subject: pass.subject,
        reason: "ServiceFailed" satisfies Reason,
        message: refusal,
      });
    reportCluster(pass, cache.get(kinds.clusterMembership, key));
    await term.commit({ writes: pass.writes, events: pass.events });
    try {
      if (pass.asksOthers) await askOthers(pass, signal);
      refusals.delete(key);
    } catch (error) {
      refusals.set(key, messageOf(error));
      throw error;
    }
    return Number.isFinite(pass.wakeAtMs)
      ? { afterMs: Math.min(LONGEST_SLEEP_MS, pass.wakeAtMs - Date.now() + 5) }
      : undefined;
  }

  const controller = new Controller({ name: "cluster", log: term.log, reconcile, pace: BY_CROWD });
  cache.onChange(kinds.cluster, ({ metadata }) => controller.wake(keyOf(metadata)));
  for (const kind of [kinds.clusterClass, kinds.hook, kinds.secret] as Kind[]) {
    cache.onChange(kind, ({ metadata }) => {
      for (const cluster of clustersIn(metadata.project)) controller.wake(keyOf(cluster.metadata));
    });
  }
  const wakeShortOfHosts = (project: string): void => {
    for (const cluster of shortOfHostsIn(project)) controller.wake(keyOf(cluster.metadata));
  };
  cache.onChange(kinds.host, (host) => isUnused(host) && wakeShortOfHosts(host.metadata.project));
  cache.onChange(kinds.machine, ({ metadata }, _, removed) => removed && wakeShortOfHosts(metadata.project));
  for (const kind of CLUSTER_PARTS) {
    cache.onChange(kind, (part) => {
      for (const key of byCluster(part)) controller.wake(key);
    });
  }
  return controller;
}
