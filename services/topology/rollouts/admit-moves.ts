import type { Cluster, Rollout } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { admit } from "../../../libs/model/admission/admit.js";
import { describeDestruction } from "../../../libs/model/destruction/describe.js";
import { findLosses, type Losses } from "../../../libs/model/destruction/find-destructions.js";
import { confirmationOf } from "../../../libs/model/destruction/rollout-consent.js";
import { withRolloutValues } from "../../../libs/model/rules/rollout-values.js";
import type { Stored } from "../../../libs/model/rules/world.js";
import { relyOn, update, type Write } from "../../../libs/store/writes.js";
import type { Turn } from "./line-up.js";
import type { Refusals } from "./plan-rollout.js";

/** `edits` has one write for each move. `checks` are of what admission relied on. */
export type AdmittedMoves = Readonly<{
  edits: Write<Whole<Cluster>>[];
  checks: Write[];
  refusals: Refusals;
  /** What the edits that admission accepts would destroy. */
  losses: readonly Losses[];
}>;

function objectionTo({ destructions }: Losses, { spec, status }: Whole<Rollout>): string | undefined {
  const refused = destructions.find(
    (each) => each.protected || (each.needsConfirmation && !spec.confirmedGroups.includes(confirmationOf(each))),
  );
  if (refused === undefined) return undefined;
  const again = status.undoing ? "undo" : "apply";
  const remedy = refused.protected
    ? "lift deletionProtection first"
    : `${again} the Rollout again with --allow-destroy, or in git set allowPrune on the cluster`;
  return `${describeDestruction(refused, 8)}; if that is meant, ${remedy}`;
}

/** Passes a wave's edits through the admission of an apply. It writes nothing. */
export async function admitMoves(
  rollout: Whole<Rollout>,
  moves: readonly Pick<Turn, "cluster" | "values">[],
  stored: Stored,
): Promise<AdmittedMoves> {
  const { metadata, status } = rollout;
  const edits = moves.map(({ cluster, values }) =>
    update(kinds.cluster, cluster, { spec: withRolloutValues(cluster.spec, values, metadata.name) }),
  );
  const entries = edits.map(({ kind, resource }, at) => {
    // The cluster's own marks tell admission that this is an edit, and not a stale file.
    const spec = { ...resource.spec, setByRollout: moves[at]?.cluster.spec.setByRollout };
    // An undo is never a downgrade, whatever the cluster would let a person do.
    if (status.undoing && moves[at]?.values.version) spec.unsafeSkipVersionChecks = false;
    return { kind, resource: { ...resource, spec } };
  });
  const { entries: admitted, problems, world } = await admit(entries, stored);
  const refusals = new Map<string, string>();
  for (const { index, path, message } of problems) {
    const name = edits[index]?.resource.metadata.name ?? "";
    if (!refusals.has(name)) refusals.set(name, `${path}: ${message}`);
  }
  const sound = admitted.filter(({ resource }) => !refusals.has(resource.metadata.name));
  const losses = await findLosses(sound, world);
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
