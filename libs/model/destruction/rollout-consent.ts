// A Rollout edits its clusters later, when nobody is there to ask. What it destroys is therefore confirmed when the
// Rollout is applied.
import { deepEqual } from "fast-equals";
import { type Destruction, type Rollout, type RolloutSpec, RolloutTarget } from "../../api/index.js";
import { kinds, type Whole } from "../../api/kinds.js";
import { isUnfinished } from "../rollout/phases.js";
import { fieldsIn, selects, valuesToSet } from "../rollout/targets.js";
import { withRolloutValues } from "../rules/rollout-values.js";
import type { AdmissionWorld } from "../rules/world.js";
import { type Consent, withoutConsent } from "./consent.js";
import { type Losses, lossesBetween } from "./find-destructions.js";

const targetOf = (spec: RolloutSpec): RolloutTarget => RolloutTarget.fromPartial(spec);

/** Returns the entry of `confirmedGroups` that confirms a destruction. */
export const confirmationOf = ({ cluster, group }: Destruction): string => `${cluster}/${group}`;

export function withConfirmations(confirmed: readonly string[], destructions: readonly Destruction[]): string[] {
  const added = destructions.filter(({ needsConfirmation }) => needsConfirmation).map(confirmationOf);
  return [...new Set([...confirmed, ...added])].sort();
}

async function lossesOf({ metadata, spec }: Whole<Rollout>, world: AdmissionWorld): Promise<Losses[]> {
  const found: Losses[] = [];
  for (const stored of await world.allStored(kinds.cluster, metadata.project)) {
    const given = world.given(kinds.cluster, metadata.project, stored.metadata.name);
    const before = given ? { ...given, metadata: { ...given.metadata, uid: stored.metadata.uid } } : stored;
    const values = valuesToSet(spec, before.spec);
    if (!selects(spec, before) || fieldsIn(values).length === 0) continue;
    const after = { ...before, spec: withRolloutValues(before.spec, values, metadata.name) };
    const losses = await lossesBetween(before, after, world);
    if (losses.destructions.length > 0) found.push(losses);
  }
  return found;
}

/**
 * Records in an admitted Rollout's spec which groups it may replace, and returns the losses that the apply must
 * confirm. A Rollout that is only applied again is never refused, as it stops by itself before a group that is not
 * confirmed.
 */
export async function confirmRollout(
  rollout: Whole<Rollout>,
  world: AdmissionWorld,
  consent: Consent,
): Promise<Losses[]> {
  const { metadata, spec } = rollout;
  const stored = await world.stored(kinds.rollout, metadata.project, metadata.name);
  const hasSameTarget = stored !== undefined && deepEqual(targetOf(stored.spec), targetOf(spec));
  const isRepeated = hasSameTarget && deepEqual(stored.spec.selector, spec.selector);
  spec.confirmedGroups = hasSameTarget ? stored.spec.confirmedGroups : [];
  if (isRepeated && (!isUnfinished(stored.status) || stored.status.undoing)) return [];

  const toConfirm: Losses[] = [];
  for (const losses of await lossesOf(rollout, world)) {
    const refused = withoutConsent(losses, consent);
    const destructions = losses.destructions.filter((each) => {
      if (spec.confirmedGroups.includes(confirmationOf(each))) return false;
      return !isRepeated || (each.needsConfirmation && !refused.includes(each));
    });
    if (destructions.length > 0) toConfirm.push({ ...losses, destructions });
  }

  const confirmed = toConfirm.flatMap(({ destructions }) => destructions);
  spec.confirmedGroups = withConfirmations(spec.confirmedGroups, confirmed);
  return toConfirm;
}
