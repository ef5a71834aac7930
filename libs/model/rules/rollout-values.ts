// A Rollout and the files that declare a cluster both set its class revision and its version. `setByRollout` remembers
// what the files declared, so that applying them again unchanged does not take the Rollout back.
import type { Cluster, ClusterSpec, MovedField, RolloutValues } from "../../api/index.js";
import type { Whole } from "../../api/kinds.js";
import { fieldsIn, MOVED_FIELDS } from "../rollout/targets.js";

/** Returns the spec with a rollout's values. What was declared is remembered through any number of rollouts. */
export function withRolloutValues(spec: ClusterSpec, values: RolloutValues, rollout: string): ClusterSpec {
  const moved = { ...spec, setByRollout: { ...spec.setByRollout } };
  for (const field of fieldsIn(values)) {
    const declared = spec.setByRollout[field]?.declared ?? spec[field];
    moved[field] = values[field];
    if (declared === values[field]) delete moved.setByRollout[field];
    else moved.setByRollout[field] = { declared, rollout };
  }
  return moved;
}

/** Puts a rollout's values back in each field that is still declared as it was before the rollout. Returns warnings. */
export function keepRolloutValues({ metadata, spec }: Whole<Cluster>, stored: ClusterSpec | undefined): string[] {
  const kept: Record<string, MovedField> = {};
  const warnings: string[] = [];
  for (const field of MOVED_FIELDS) {
    const moved = stored?.setByRollout[field];
    if (!stored || !moved || (field === "classRevision" && spec.class !== stored.class)) continue;
    if (spec.setByRollout[field]) {
      // No file can hold `setByRollout`, so this spec was read from the server and sent back, as `oakum scale` does.
      // It declares the field anew only if it has changed the value.
      if (spec[field] === stored[field]) kept[field] = moved;
    } else if (spec[field] === moved.declared) {
      spec[field] = stored[field];
      kept[field] = moved;
      warnings.push(
        `Cluster ${metadata.name} keeps ${field} ${stored[field]} from Rollout ${moved.rollout}, as ${moved.declared} ` +
          `is what was declared before that; declare ${stored[field]}, or any other value, to take the field back`,
      );
    }
    if (field === "classRevision" && spec[field] === "") kept[field] = moved;
  }
  spec.setByRollout = kept;
  return warnings;
}
