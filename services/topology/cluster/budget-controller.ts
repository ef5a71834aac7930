// Decides which hosts of a cluster may make a disruptive change now.

import { conditionOf, MEMBER } from "../../../libs/api/conditions.js";
import type { Claim, Machine } from "../../../libs/api/index.js";
import { type Cluster, ConditionStatus, type Duration, type Host } from "../../../libs/api/index.js";
import type { Group } from "../../../libs/api/kinds.js";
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
import type { BudgetMember } from "../../../libs/model/disruption/member.js";
import { whyStillListed } from "../../../libs/model/machine/followers.js";

/**
 * A node in one of these states cannot be drained, and the change that its host waits to make may be what repairs it.
 */
const BROKEN = ["NodeNotReady", "NodeGone", "ControlPlaneSilent"];

/** If a new machine fails on its group's files, services or probes, the group's other hosts should not try them. */
function failsOnSharedConfiguration({ status }: Whole<Host>): boolean {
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

/**
 * Returns how many hosts may be out at once, for the cluster and for each group that has a limit, by the limit's name.
 */
function limitsOf(cluster: Whole<Cluster>, groups: readonly Group[]): Map<string, number> {
  const specs = groups.map(({ spec }) => spec);
  const limits = new Map([[`Cluster ${cluster.metadata.name}`, clusterLimit(cluster, specs)]]);
  for (const { metadata, spec } of groups) {
    const group = metadata.labels[GROUP_LABEL];
    if (group === CONTROL_PLANE || spec.maxUnavailable > 0) limits.set(`the group ${group}`, spec.maxUnavailable || 1);
  }
  return limits;
}

/** A Kubernetes node is drained before its host gets a permit, unless the node is too broken to drain. */
function awaitsDrain(host: Whole<Host>, machine: Whole<Machine> | undefined, claim: Claim | undefined): boolean {
  if (!machine?.spec.versions || !wantsDrain(host)) return false;
  if (claim) return !claim.drained;
  return !BROKEN.includes(conditionOf(machine, MEMBER)?.reason ?? "");
}

/** A host that is up by its agent's report still counts as out if its Kubernetes node is not well. */
function availabilityOf({ availability }: BudgetMember, machine: Whole<Machine>): BudgetMember["availability"] {
  if (availability !== "up") return availability;
  const nodeStatus = conditionOf(machine, MEMBER)?.status;
  if (nodeStatus === ConditionStatus.FALSE) return "down";
  return nodeStatus === ConditionStatus.UNKNOWN ? "unknown" : "up";
}

type BudgetFacts = Readonly<{
  cluster: Whole<Cluster>;
  limits: ReadonlyMap<string, number>;
  claims: Readonly<Record<string, Claim>>;
  minReadyOf: ReadonlyMap<string, Duration | undefined>;
}>;

/** Describes a host as the permit planner sees it. */
function asMember(
  host: Whole<Host>,
  machine: Whole<Machine> | undefined,
  { cluster, limits, claims, minReadyOf }: BudgetFacts,
): BudgetMember {
  const group = host.metadata.labels[GROUP_LABEL] ?? "";
  const ownLimits = [`Cluster ${cluster.metadata.name}`, `the group ${group}`].filter((limit) => limits.has(limit));
  const claim = entryOf(claims, host.metadata.name);
  // An upgrade waits for its group's `minReady` by itself, and need not keep a drained node waiting at each step.
  const isGoingOrUpgrading = claim !== undefined && purposeOf(claim)?.kind !== "task";
  const minReady = isGoingOrUpgrading ? undefined : minReadyOf.get(group);
  const member: BudgetMember = {
    ...memberOf(host, ownLimits),
    cohort: group,
    terms: { minReady },
    ...(group === CONTROL_PLANE && { largestWave: 1 }),
  };
  const wantsPermit = member.wantsPermit && !cluster.spec.paused && !awaitsDrain(host, machine, claim);

  // A machine that has never been Ready serves nothing, so disrupting it counts against no limit.
  if (!machine?.status.firstReadyAt)
    return { ...member, wantsPermit, limits: [], warnsCohort: failsOnSharedConfiguration(host) };
  const leaving = claim !== undefined && purposeOf(claim)?.kind === "remove";
  // A leaving machine waits for its followers, so their change must not wait for the room that it takes. Until they
  // have dropped it they still send it requests, so it must not be disrupted either.
  if (leaving && whyStillListed(host)) return { ...member, wantsPermit: false, limits: [] };
  // A claimed machine is counted as out already.
  if (claim) return { ...member, wantsPermit, claimed: true, leaving };
  return { ...member, wantsPermit, availability: availabilityOf(member, machine) };
}

/**
 * Grants permits to each cluster's hosts. It writes to the DisruptionBudget in which the planner records its claims.
 */
export function budgetController(term: Term): Controller {
  const { cache, log } = term;
  const hostsOf = cache.index(kinds.host, byCluster);
  const groupIndexes = groupKinds.map((kind) => cache.index(kind, byCluster));

  async function reconcile(key: string): Promise<undefined> {
    const cluster = cache.get(kinds.cluster, key);
    if (cluster === undefined || cluster.metadata.deletingSince) return;
    const { project, name } = cluster.metadata;
    const groups = groupIndexes.flatMap((groupsOf) => groupsOf(key));
    const limits = limitsOf(cluster, groups);
    const claims = cache.get(kinds.disruptionBudget, key)?.spec.claims ?? {};
    const facts = { cluster, limits, claims, minReadyOf: minReadyByGroup(cache, cluster) };
    const members = hostsOf(key).map((host) => asMember(host, cache.get(kinds.machine, keyOf(host.metadata)), facts));

    const metadata = { project, name, labels: { [CLUSTER_LABEL]: name }, owner: referenceTo(kinds.cluster, cluster) };
    await keepBudget(term, metadata, members, limits);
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
