import { conditionOf, MEMBER } from "../../../libs/api/conditions.js";
import { type Cluster, ConditionStatus, type Duration, type Host } from "../../../libs/api/index.js";
import {
  classRevisionName,
  groupKinds,
  type Kind,
  keyOf,
  kinds,
  referenceTo,
  type Whole,
} from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL, CONTROL_PLANE, entryOf, GROUP_LABEL } from "../../../libs/api/labels.js";
import type { Cache } from "../../../libs/controller/cache.js";
import { BY_BUSY_KEYS, Controller } from "../../../libs/controller/controller.js";
import { byCluster } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { wantedRevision } from "../../../libs/model/cluster/blueprint.js";
import { clusterLimit, keepBudget, memberOf, wantsDrain } from "../../../libs/model/disruption/budgets.js";
import { purposeOf } from "../../../libs/model/disruption/claims.js";
import type { Member } from "../../../libs/model/disruption/member.js";

/** Such a node cannot be drained, and what its host waits to do may be what mends it. */
const BROKEN = ["NodeNotReady", "NodeGone", "ControlPlaneSilent"];

/** What a new machine cannot do with its group's files, services or probes, the others should not try. */
function failsAtFirst({ status }: Whole<Host>): boolean {
  return status.problems.some(({ area, waiting }) => !waiting && ["file", "service", "probe"].includes(area));
}

function minReadyByGroup(cache: Cache, cluster: Whole<Cluster>): Map<string, Duration | undefined> {
  const named = (name: string): string => keyOf({ project: cluster.metadata.project, name });
  const latest = cache.get(kinds.clusterClass, named(cluster.spec.class))?.metadata.generation ?? 0;
  const revision = classRevisionName(cluster.spec.class, wantedRevision(cluster, latest));
  const classSpec = cache.get(kinds.clusterClassRevision, named(revision))?.spec;
  const workers = (["deployments", "pools"] as const).flatMap((list) =>
    (cluster.spec.workers?.[list] ?? []).map((group) => {
      const groupClass = classSpec?.workers?.[list].find(({ name }) => name === group.class);
      return [group.name, group.minReady ?? groupClass?.minReady] as const;
    }),
  );
  return new Map([
    [CONTROL_PLANE, cluster.spec.controlPlane?.minReady ?? classSpec?.controlPlane?.minReady],
    ...workers,
  ]);
}

/** Grants the permits of each cluster's hosts, from the record on which the cluster's planner makes its claims. */
export function budgetController(term: Term): Controller {
  const { cache, log } = term;
  const hostsOf = cache.index(kinds.host, byCluster);
  const groupsOf = groupKinds.map((kind) => cache.index(kind, byCluster));

  async function reconcile(key: string): Promise<undefined> {
    const cluster = cache.get(kinds.cluster, key);
    if (cluster === undefined || cluster.metadata.deletingSince) return;
    const { project, name } = cluster.metadata;
    const groups = groupsOf.flatMap((of) => of(key));
    const limits = new Map([
      [
        `Cluster ${name}`,
        clusterLimit(
          cluster,
          groups.map(({ spec }) => spec),
        ),
      ],
    ]);
    for (const { metadata, spec } of groups) {
      const group = metadata.labels[GROUP_LABEL];
      if (group === CONTROL_PLANE || spec.maxUnavailable > 0)
        limits.set(`the group ${group}`, spec.maxUnavailable || 1);
    }
    const claims = cache.get(kinds.disruptionBudget, key)?.spec.claims ?? {};
    const minReadyOf = minReadyByGroup(cache, cluster);

    function asMember(host: Whole<Host>): Member[] {
      const own = [`Cluster ${name}`, `the group ${host.metadata.labels[GROUP_LABEL]}`].filter((limit) =>
        limits.has(limit),
      );
      const group = host.metadata.labels[GROUP_LABEL] ?? "";
      const machine = cache.get(kinds.machine, keyOf(host.metadata));
      const claim = entryOf(claims, host.metadata.name);
      // An upgrade waits for its group's `minReady` by itself, and need not keep a drained node waiting at each step.
      const isGoingOrUpgrading = claim !== undefined && purposeOf(claim)?.kind !== "task";
      const minReady = isGoingOrUpgrading ? undefined : minReadyOf.get(group);
      const member: Member = {
        ...memberOf(host, own),
        cohort: group,
        terms: { minReady },
        ...(group === CONTROL_PLANE && { largestWave: 1 }),
      };
      const isBroken = BROKEN.includes((machine && conditionOf(machine, MEMBER))?.reason ?? "");
      const awaitsDrain = machine?.spec.versions && wantsDrain(host) && (claim ? !claim.drained : !isBroken);
      const wantsPermit = member.wantsPermit && !cluster?.spec.paused && !awaitsDrain;
      // A new machine takes nothing from the others, and one that topology has taken out is out already.
      if (!machine?.status.firstReadyAt)
        return [{ ...member, wantsPermit, limits: [], warnsCohort: failsAtFirst(host) }];
      if (claim) return [{ ...member, wantsPermit, claimed: true }];
      const node = member.availability === "up" ? conditionOf(machine, MEMBER)?.status : undefined;
      const availability =
        node === ConditionStatus.FALSE ? "down" : node === ConditionStatus.UNKNOWN ? "unknown" : member.availability;
      return [{ ...member, wantsPermit, availability }];
    }
    const metadata = { project, name, labels: { [CLUSTER_LABEL]: name }, owner: referenceTo(kinds.cluster, cluster) };
    await keepBudget(term, metadata, hostsOf(key).flatMap(asMember), limits);
  }

  const controller = new Controller({ name: "budget", log, reconcile, pace: BY_BUSY_KEYS });
  cache.onChange(kinds.cluster, ({ metadata }) => controller.wake(keyOf(metadata)));
  for (const kind of [kinds.host, kinds.machine, kinds.disruptionBudget, ...groupKinds] as Kind[]) {
    cache.onChange(kind, (part) => {
      for (const key of byCluster(part)) controller.wake(key);
    });
  }
  return controller;
}
