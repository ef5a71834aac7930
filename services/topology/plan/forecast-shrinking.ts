// Names the machines that lowering `replicas` would destroy. It uses the planner's own order of deletion, and is much
// cheaper than a dry run.
import { type Destruction, DestructionCause } from "../../../libs/api/index.js";
import { groupBy } from "../../../libs/base/order.js";
import type { Proposal } from "../../../libs/server/resources/apply.js";
import type { Store } from "../../../libs/store/store.js";
import { changesAnything } from "../../../libs/store/writes.js";
import type { GroupFacts, Member } from "../cluster/planner/facts/facts.js";
import { observe } from "../cluster/planner/facts/observe.js";
import { nextToLeave } from "../cluster/planner/groups/control-plane-order.js";
import { chooseLeaving } from "../cluster/planner/groups/delete-order.js";
import { TOPOLOGY_KINDS } from "../cluster/snapshot-source.js";
import { World } from "./world.js";

function chooseSurplus(group: GroupFacts): Member[] {
  const staying = group.members.filter(({ isLeaving }) => !isLeaving);
  const current = staying.filter((member) => !group.outdated.has(member));
  const amount = current.length - group.replicas;
  if (!group.isControlPlane) return chooseLeaving(current, staying, amount, group.settings.strategy.deletePolicy);

  const chosen: Member[] = [];
  while (chosen.length < amount) {
    const next = nextToLeave({ ...group, members: current.filter((member) => !chosen.includes(member)) });
    if (next === undefined) break;
    chosen.push(next);
  }
  return chosen;
}

/** Fills in the `machines` of each destruction for which admission gave only a count. */
export async function forecastShrinking(proposal: Proposal, store: Store): Promise<void> {
  const unnamed = proposal.losses
    .flatMap(({ destructions }) => destructions)
    .filter(({ cause, machines }) => cause === DestructionCause.SCALED_DOWN && machines.length === 0);
  for (const [project, destructions] of groupBy(unnamed, (each: Destruction) => each.project)) {
    const { entries } = await store.snapshot(TOPOLOGY_KINDS, project);
    const writes = [...proposal.declared, ...proposal.implied].filter(
      (write) => changesAnything(write) && write.resource.metadata.project === project,
    );
    const world = new World([...entries, ...writes], Date.now());
    for (const destruction of destructions) {
      const snapshot = world.snapshotOf(destruction.cluster);
      const groups = snapshot ? observe(snapshot, world.nowMs).groups : [];
      const group = groups.find(({ name }) => name === destruction.group);
      const names = (group ? chooseSurplus(group) : []).map(({ name }) => name);
      if (names.length > 0) Object.assign(destruction, { machines: names.sort(), count: names.length });
    }
  }
}
