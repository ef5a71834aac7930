import { conditionOf, MEMBER } from "../../../libs/api/conditions.js";
import { ConditionStatus, type Host } from "../../../libs/api/index.js";
import { groupKinds, type Kind, keyOf, kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL, CONTROL_PLANE, entryOf, GROUP_LABEL } from "../../../libs/api/labels.js";
import { BY_CROWD, Controller } from "../../../libs/controller/controller.js";
import { byCluster } from "../../../libs/controller/indexes.js";
import type { Term } from "../../../libs/controller/leadership.js";
import { clusterLimit, keepBudget, memberOf, wantsDrain } from "../../../libs/disruption/budgets.js";
import type { Member } from "../../../libs/disruption/plan-permits.js";

/** Such a node cannot be drained, and what its host waits to do may be what mends it. */
const BROKEN = ["NodeNotReady", "NodeGone", "ControlPlaneSilent"];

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

    function asMember(host: Whole<Host>): Member[] {
      const own = [`Cluster ${name}`, `the group ${host.metadata.labels[GROUP_LABEL]}`].filter((limit) =>
        limits.has(limit),
      );
      const [member, machine] = [memberOf(host, own), cache.get(kinds.machine, keyOf(host.metadata))];
      const claim = entryOf(claims, member.name);
      const isBroken = BROKEN.includes((machine && conditionOf(machine, MEMBER))?.reason ?? "");
      const awaitsDrain = machine?.spec.versions && wantsDrain(host) && (claim ? !claim.drained : !isBroken);
      const wantsPermit = member.wantsPermit && !cluster?.spec.paused && !awaitsDrain;
      // A new machine takes nothing from the others, and one that topology has taken out is out already.
      if (!machine?.status.firstReadyAt) return [{ ...member, wantsPermit, limits: [] }];
      if (claim) return [{ ...member, wantsPermit, claimed: true }];
      const node = member.availability === "up" ? conditionOf(machine, MEMBER)?.status : undefined;
      const availability =
        node === ConditionStatus.FALSE ? "down" : node === ConditionStatus.UNKNOWN ? "unknown" : member.availability;
      return [{ ...member, wantsPermit, availability }];
    }
    const metadata = { project, name, labels: { [CLUSTER_LABEL]: name }, owner: referenceTo(kinds.cluster, cluster) };
    await keepBudget(term, metadata, hostsOf(key).flatMap(asMember), limits);
  }

  const controller = new Controller({ name: "budget", log, reconcile, pace: BY_CROWD });
  cache.onChange(kinds.cluster, ({ metadata }) => controller.wake(keyOf(metadata)));
  for (const kind of [kinds.host, kinds.machine, kinds.disruptionBudget, ...groupKinds] as Kind[]) {
    cache.onChange(kind, (part) => {
      for (const key of byCluster(part)) controller.wake(key);
    });
  }
  return controller;
}
