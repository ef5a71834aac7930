import type { Cluster, Rollout } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { admit } from "../../../libs/model/admission/admit.js";
import { describeDestruction } from "../../../libs/model/destruction/describe.js";
import { findLosses, type Losses } from "../../../libs/model/destruction/find-destructions.js";
import { confirmationOf } from "../../../libs/model/destruction/rollout-consent.js";
import { withRolloutValues } from "../../../libs/model/rules/rollout-values.js";
import type { Stored } from "../../../libs/model/rules/world.js";
import { relyOn, update, type Write } from "../../../libs/store/writes.js";
import type { ClusterMove } from "./line-up.js";
import type { Refusals } from "./plan-rollout.js";

export type AdmittedMoves = Readonly<{
  /** One write for each move. */
  edits: Write<Whole<Cluster>>[];
  /** These make the commit fail if a resource that admission read has changed since. */
  checks: Write[];
  refusals: Refusals;
  /** What the edits that admission accepts would destroy. */
  losses: readonly Losses[];
}>;

const MAX_NAMED_MACHINES = 8;

/** Explains why the rollout may not cause these losses, or returns undefined if it may. */
function objectionTo({ destructions }: Losses, { spec, status }: Whole<Rollout>): string | undefined {
  const refused = destructions.find(
    (each) => each.protected || (each.needsConfirmation && !spec.confirmedGroups.includes(confirmationOf(each))),
  );
  if (refused === undefined) return undefined;
  const verb = status.undoing ? "undo" : "apply";
  const remedy = refused.protected
    ? "lift deletionProtection first"
    : `${verb} the Rollout again with --allow-destroy, or in git set allowPrune on the cluster`;
  return `${describeDestruction(refused, MAX_NAMED_MACHINES)}; if that is meant, ${remedy}`;
}

/** Checks a wave's edits with the same admission as `oakum apply`. It writes nothing. */
export async function admitMoves(
  rollout: Whole<Rollout>,
  moves: readonly Pick<ClusterMove, "cluster" | "values">[],
  stored: Stored,
): Promise<AdmittedMoves> {
  const { metadata, status } = rollout;
  const edits = moves.map(({ cluster, values }) =>
    update(kinds.cluster, cluster, { spec: withRolloutValues(cluster.spec, values, metadata.name) }),
  );
  const entries = edits.map(({ kind, resource }, index) => {
    const move = moves[index];
    // Admission needs the cluster's stored setByRollout to see this as an edit, and not as a stale file.
    const spec = { ...resource.spec, setByRollout: move?.cluster.spec.setByRollout };
    // An undo never downgrades Kubernetes, even on a cluster that lets a person skip the version checks.
    if (status.undoing && move?.values.version) spec.unsafeSkipVersionChecks = false;
    return { kind, resource: { ...resource, spec } };
  });

  const { entries: admitted, problems, world } = await admit(entries, stored);
  const refusals = new Map<string, string>();
  for (const { index, path, message } of problems) {
    const name = edits[index]?.resource.metadata.name ?? "";
    if (!refusals.has(name)) refusals.set(name, `${path}: ${message}`);
  }

  const accepted = admitted.filter(({ resource }) => !refusals.has(resource.metadata.name));
  const losses = await findLosses(accepted, world);
  for (const each of losses) {
    const objection = objectionTo(each, rollout);
    if (objection) refusals.set(each.cluster.metadata.name, objection);
  }
  return {
    edits,
    refusals,
    losses,
    checks: [...world.relied.values()].map(({ kind, resource }) => relyOn(kind, resource)),
  };
}
