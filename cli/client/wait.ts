// Implements `--wait`: it watches resources and shows their progress until they are done, fail, or the time is up.

import { conditionOf, READY } from "../../libs/api/conditions.js";
import type { Wait } from "../../libs/api/index.js";
import { Applied } from "../../libs/api/index.js";
import { type Entry, isKind, type Kind, kinds, referenceTo } from "../../libs/api/kinds.js";
import { CLUSTER_LABEL } from "../../libs/api/labels.js";
import { formatDuration } from "../../libs/api/units.js";
import { compareText, groupBy } from "../../libs/base/order.js";
import { withDeadline } from "../../libs/base/waiting.js";
import { TimeoutError } from "../failure.js";
import { simulatedMark, stateOf } from "../output/columns.js";
import { qualifiedName } from "../output/names.js";
import { ProgressDisplay } from "../output/progress.js";
import { printNote } from "../output/terminal.js";
import type { SystemApi } from "../sdk/client.js";
import { assessConvergence, type WaitState } from "./convergence.js";
import { HostFailureMonitor } from "./failing-hosts.js";
import { follow } from "./follow.js";

export type WaitLimits = Readonly<{ timeoutMs: number; signal?: AbortSignal }>;

/** What to wait for in one project. `assess` is given all the watched resources after each change. */
type WaitTarget = Readonly<{ project: string; kinds: readonly Kind[]; assess(all: readonly Entry[]): WaitState }>;

/** `state` is undefined if the wait ended before the first view arrived. */
type WaitResult = Readonly<{ state: WaitState | undefined; hostFailure: string | undefined }>;

const CONVERGING_KINDS = [kinds.provider, kinds.hostProfile, kinds.host, kinds.cluster, kinds.rollout, kinds.gitSource];

function titleOf({ kind, resource }: Entry): string {
  return `${kind.name} ${qualifiedName(resource.metadata)}`;
}

/** Says what would let a stopped Rollout continue. For any other kind there are no lines. */
function describeRemedies(entry: Entry): string[] {
  if (!isKind(entry, kinds.rollout)) return [];
  return entry.resource.status.waits
    .filter((wait) => wait.release)
    .map((wait) => `${titleOf(entry)}: ${wait.message}; to go on: ${wait.release}`);
}

/**
 * A machine says only that it is joining or upgrading. Its cluster's waits name the step, and kubeadm's phase in it.
 */
function describeProgress(entry: Entry, clusterWaits: readonly Wait[]): string {
  const reason = conditionOf(entry.resource, READY)?.reason;
  const isInSteps = isKind(entry, kinds.machine) && (reason === "Joining" || reason === "Upgrading");
  const step = clusterWaits.find(({ subject }) => subject?.uid === entry.resource.metadata.uid);

  const state = isInSteps && step ? `${reason}: ${step.message}` : stateOf(entry.resource);
  return state + simulatedMark(entry);
}

/** The progress of each followed resource, and then of the followed clusters' machines, by title. */
function progressByTitle(all: readonly Entry[], followed: readonly Entry[]): Map<string, string> {
  const clusters = followed.filter((entry) => isKind(entry, kinds.cluster)).map(({ resource }) => resource);
  const clusterNames = new Set(clusters.map(({ metadata }) => metadata.name));
  const clusterWaits = clusters.flatMap(({ status }) => status.waits);

  const machines = all
    .filter((entry) => isKind(entry, kinds.machine))
    .filter(({ resource }) => clusterNames.has(resource.metadata.labels[CLUSTER_LABEL] ?? ""))
    .sort((a, b) => compareText(titleOf(a), titleOf(b)));

  return new Map([...followed, ...machines].map((entry) => [titleOf(entry), describeProgress(entry, clusterWaits)]));
}

/** Shows progress until nothing is pending, something has failed, or the signal aborts. */
async function watchTarget(system: SystemApi, target: WaitTarget, signal: AbortSignal): Promise<WaitResult> {
  const display = new ProgressDisplay();
  const monitor = new HostFailureMonitor(signal);
  const query = { project: target.project, kinds: [...new Set([...target.kinds, kinds.machine])] };

  let state: WaitState | undefined;
  for await (const view of follow(system, query, monitor.signal)) {
    const all = [...view.all.values()];
    state = target.assess(all);
    display.show(progressByTitle(all, state.followed));
    monitor.update(state.failingHosts);
    if (state.pending.length === 0 || state.failed.length > 0) break;
  }

  monitor.close();
  display.flush();
  return { state, hostFailure: monitor.failure };
}

/** Throws unless the wait ended because everything was done. */
function reportResult({ state, hostFailure }: WaitResult, timeoutMs: number): void {
  if (hostFailure) throw new Error(hostFailure);
  if (state && state.failed.length > 0) throw new Error(state.failed.flatMap(describeRemedies).join("\n"));
  if (state?.pending.length === 0) {
    printNote(...state.followed.flatMap(describeRemedies));
    return;
  }

  const pendingLines = (state?.pending ?? []).map((entry) => `  ${titleOf(entry)}: ${stateOf(entry.resource)}`);
  throw new TimeoutError([`not done after ${formatDuration(timeoutMs)}; oakum carries on`, ...pendingLines].join("\n"));
}

/** Waits for the targets one after another. They share one timeout. */
function waitForTargets(system: SystemApi, targets: readonly WaitTarget[], limits: WaitLimits): Promise<void> {
  const { timeoutMs, signal: interrupted = new AbortController().signal } = limits;
  return withDeadline(interrupted, timeoutMs, async (signal) => {
    for (const target of targets) {
      const result = await watchTarget(system, target, signal);
      interrupted.throwIfAborted();
      reportResult(result, timeoutMs);
    }
  });
}

/** Waits until the applied resources have converged, or have got as far as oakum is allowed to take them. */
export function waitForApplied(system: SystemApi, applied: readonly Applied[], limits: WaitLimits): Promise<void> {
  const targets: WaitTarget[] = [];
  for (const [project, inProject] of groupBy(applied, ({ resource }) => resource?.project ?? "")) {
    if (project === "") continue;
    targets.push({ project, kinds: CONVERGING_KINDS, assess: (all) => assessConvergence(all, inProject) });
  }
  return waitForTargets(system, targets, limits);
}

/** Waits until stored resources have converged at their current generations, as if they had just been applied. */
export function waitForConverged(system: SystemApi, entries: readonly Entry[], limits: WaitLimits): Promise<void> {
  const applied = entries.map(({ kind, resource }) =>
    Applied.fromPartial({ resource: referenceTo(kind, resource), generation: resource.metadata.generation }),
  );
  return waitForApplied(system, applied, limits);
}

export function waitUntilGone(
  system: SystemApi,
  kind: Kind,
  project: string,
  uid: string,
  limits: WaitLimits,
): Promise<void> {
  function assess(all: readonly Entry[]): WaitState {
    const remaining = all.filter(({ resource }) => resource.metadata.uid === uid);
    return { followed: remaining, pending: remaining, failed: [], failingHosts: [] };
  }
  return waitForTargets(system, [{ project, kinds: [kind], assess }], limits);
}
