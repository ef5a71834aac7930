import { conditionOf, converges, isCurrent, isReady, READY, restingReason } from "../../libs/api/conditions.js";
import { type Applied, type Wait as ClusterWait, RolloutPhase } from "../../libs/api/index.js";
import { type Entry, isKind, type Kind, kinds } from "../../libs/api/kinds.js";
import { CLUSTER_LABEL, entryOf } from "../../libs/api/labels.js";
import { formatDuration } from "../../libs/api/units.js";
import { compareText, groupBy } from "../../libs/base/order.js";
import { withDeadline } from "../../libs/base/waiting.js";
import { LATEST } from "../../libs/model/cluster/blueprint.js";
import { TimeoutError } from "../failure.js";
import { qualified } from "../output/changes.js";
import { simulatedMark, stateOf } from "../output/columns.js";
import { Progress } from "../output/progress.js";
import { tell } from "../output/terminal.js";
import { type FailingHost, FailureWatch, failingHosts } from "./failing-hosts.js";
import { follow } from "./follow.js";
import type { Api } from "./resources.js";

export type Patience = Readonly<{ timeoutMs: number; signal?: AbortSignal }>;
/** What is being waited for, which of those are not there yet, and which will not get there. */
export type Judge = (
  all: readonly Entry[],
) => Readonly<{ followed: Entry[]; pending: Entry[]; failed?: Entry[]; failingHosts?: FailingHost[] }>;
type Wait = Readonly<{ project: string; kinds: readonly Kind[]; judge: Judge }>;

const titleOf = ({ kind, resource }: Entry): string => `${kind.name} ${qualified(resource.metadata)}`;

/** What would let a Rollout that has stopped go on. */
function waysOn(entry: Entry): string[] {
  const waits = isKind(entry, kinds.rollout) ? entry.resource.status.waits : [];
  return waits.flatMap(({ message, release }) =>
    release ? `${titleOf(entry)}: ${message}; to go on: ${release}` : [],
  );
}

/** A machine says only that it is joining or upgrading. Its cluster knows the step, and kubeadm's phase in that. */
function progressOf(entry: Entry, clusterWaits: readonly ClusterWait[]): string {
  const { reason = "" } = conditionOf(entry.resource, READY) ?? {};
  const step = clusterWaits.find(({ subject }) => subject?.uid === entry.resource.metadata.uid);
  const isInStep = isKind(entry, kinds.machine) && ["Joining", "Upgrading"].includes(reason);
  return (isInStep && step ? `${reason}: ${step.message}` : stateOf(entry.resource)) + simulatedMark(entry);
}

/** Shows progress until nothing is pending. A followed cluster's machines are shown with it. */
function waitUntil(api: Api, waits: readonly Wait[], { timeoutMs, signal: stop }: Patience): Promise<void> {
  return withDeadline(stop ?? new AbortController().signal, timeoutMs, async (signal) => {
    for (const { project, kinds: watched, judge } of waits) {
      const progress = new Progress();
      let last: ReturnType<Judge> | undefined;
      const failures = new FailureWatch(signal);
      const query = { project, kinds: [...new Set([...watched, kinds.machine])] };
      for await (const view of follow(api, query, failures.signal)) {
        const all = [...view.all.values()];
        last = judge(all);
        const { followed, pending, failed = [] } = last;
        const clusters = new Set(
          followed.filter((entry) => isKind(entry, kinds.cluster)).map(({ resource }) => resource.metadata.name),
        );
        const machines = all
          .filter(
            (entry) =>
              isKind(entry, kinds.machine) && clusters.has(entry.resource.metadata.labels[CLUSTER_LABEL] ?? ""),
          )
          .sort((a, b) => compareText(titleOf(a), titleOf(b)));
        const steps = followed.flatMap((entry) => (isKind(entry, kinds.cluster) ? entry.resource.status.waits : []));
        progress.show(new Map([...followed, ...machines].map((entry) => [titleOf(entry), progressOf(entry, steps)])));
        failures.note(last.failingHosts ?? []);
        if (pending.length === 0 || failed.length > 0) break;
      }
      failures.close();
      progress.flush();
      stop?.throwIfAborted();
      if (failures.verdict) throw new Error(failures.verdict);
      if (last?.failed?.length) throw new Error(last.failed.flatMap(waysOn).join("\n"));
      if (last?.pending.length === 0) {
        tell(...last.followed.flatMap(waysOn));
        continue;
      }
      const reasons = (last?.pending ?? []).map((entry) => `\n  ${titleOf(entry)}: ${stateOf(entry.resource)}`);
      throw new TimeoutError(`not done after ${formatDuration(timeoutMs)}; oakum carries on${reasons.join("")}`);
    }
  });
}

/** Follows what was applied, the profiles that use an applied Secret, and the clusters that follow an applied class. */
function judgeApplied(applied: readonly Applied[]): Judge {
  const generations = new Map(
    applied.map(({ resource, generation }) => [`${resource?.kind}/${resource?.name}`, generation]),
  );

  /** Each applied thing that the entry depends on: the generation it has seen, and the applied one. */
  function dependencies(entry: Entry): [seen: number, wanted: number | undefined][] {
    const { name, generation } = entry.resource.metadata;
    const own: [number, number | undefined] = [generation, generations.get(`${entry.kind.name}/${name}`)];
    if (isKind(entry, kinds.cluster) && entry.resource.spec.classRevision === LATEST) {
      return [own, [entry.resource.status.classRevision, generations.get(`ClusterClass/${entry.resource.spec.class}`)]];
    }
    if (!isKind(entry, kinds.hostProfile)) return [own];
    const { secrets } = entry.resource.status;
    const used = kinds.hostProfile.uses(entry.resource).map((secret) => secret.name);
    return [
      own,
      ...used.map((secret): typeof own => [entryOf(secrets, secret) ?? 0, generations.get(`Secret/${secret}`)]),
    ];
  }

  return (all) => {
    const followed = all.filter(
      (entry) => converges(entry.resource) && dependencies(entry).some(([, wanted]) => wanted),
    );
    const isSeen = (entry: Entry): boolean => dependencies(entry).every(([seen, wanted = 0]) => seen >= wanted);
    const isDone = (entry: Entry): boolean =>
      // What is held or only observed is as far as oakum may take it.
      (isReady(entry.resource) || restingReason(entry.resource) !== undefined) && isSeen(entry);
    const hasFailed = (entry: Entry): boolean =>
      isKind(entry, kinds.rollout) &&
      entry.resource.status.phase === RolloutPhase.FAILED &&
      isCurrent(entry.resource) &&
      isSeen(entry);
    const pending = followed.filter((entry) => !isDone(entry));
    return {
      followed,
      pending,
      failed: followed.filter(hasFailed),
      failingHosts: failingHosts(all, pending, generations),
    };
  };
}

export function waitForApplied(api: Api, applied: readonly Applied[], patience: Patience): Promise<void> {
  const byProject = [...groupBy(applied, ({ resource }) => resource?.project ?? "")].filter(
    ([project]) => project !== "",
  );
  const watched = [kinds.provider, kinds.hostProfile, kinds.host, kinds.cluster, kinds.rollout, kinds.gitSource];
  return waitUntil(
    api,
    byProject.map(([project, own]) => ({ project, kinds: watched, judge: judgeApplied(own) })),
    patience,
  );
}

export function waitUntilGone(api: Api, kind: Kind, project: string, uid: string, patience: Patience): Promise<void> {
  const judge: Judge = (all) => {
    const left = all.filter(({ resource }) => resource.metadata.uid === uid);
    return { followed: left, pending: left };
  };
  return waitUntil(api, [{ project, kinds: [kind], judge }], patience);
}
