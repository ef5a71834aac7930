// The plan for a cluster that is being deleted or released. With all of it going, nothing is drained and no budget
// applies.
import { CLUSTER_FINALIZER, kinds } from "../../../../libs/api/kinds.js";
import { count } from "../../../../libs/base/text.js";
import { liftFinalizer } from "../../../../libs/store/writes.js";
import { type Facts, referencesTo } from "./facts/facts.js";
import { isStillMember } from "./members/plan-member.js";
import { proceduresOf } from "./members/procedures.js";
import { combine, type Decision, wait } from "./steps/decision.js";
import { askHook } from "./steps/hooks.js";

function destroyMachines(facts: Facts): Decision {
  const contexts = facts.groups.flatMap((group) =>
    group.members.filter(isStillMember).map((member) => ({ facts, group, member })),
  );
  const leaving = contexts.map((context) => ({ ...context, progress: proceduresOf(facts).disband(context) }));
  const ready = leaving.filter(({ progress }) => progress.isDone).map(({ member }) => member.machine);
  // A node that is not yet released would shut out those that are no longer members, so they all go together.
  const mustWait = facts.cluster.status.releasing && ready.length < leaving.length;
  return combine([...leaving.map(({ progress }) => progress), { destroyMachines: mustWait ? [] : ready }]);
}

function finish({ snapshot, cluster, reference }: Facts): Decision {
  // The operations that were started during the deletion have no owner with which they would go.
  const unowned = snapshot.operations.filter(({ metadata }) => metadata.owner === undefined);
  if (unowned.length > 0) return { removeOperations: unowned };
  const message = cluster.status.releasing ? "it has been released" : "its last machine is gone";
  return {
    writes: [liftFinalizer(kinds.cluster, cluster, CLUSTER_FINALIZER)],
    events: [{ subject: reference, reason: "Deleted", message }],
  };
}

export function planDeletion(facts: Facts): Decision {
  const { members, reference } = facts;
  const causes = referencesTo(members.slice(0, 3));
  const deleting = wait(reference, "Deleting", `${count(members.length, "machine")} left`, { causes });
  if (facts.cluster.status.deletionAgreed) {
    return combine([members.length > 0 ? destroyMachines(facts) : finish(facts), deleting]);
  }
  // The hook's consent is stored before anything is destroyed, so that the hook is not asked about half a cluster.
  const consent = askHook(facts, "BeforeClusterDelete");
  return consent.isDone ? combine([{ clusterStatus: { deletionAgreed: true } }, deleting]) : consent;
}
